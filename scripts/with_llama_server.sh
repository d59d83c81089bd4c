# with_llama_server.sh SERVER COMMAND...: runs COMMAND while SERVER serves SmolLM2-135M-Instruct on loopback.
# MODEL names another SmolLM2 model. The command finds the server in ICL_TEST_ENDPOINT.
set -euo pipefail
server=$1 model=${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
shift
file=build/${model##*/}.gguf
mkdir -p build
[[ -f $file ]] || { python scripts/to_gguf.py "$model" "$file.tmp" && mv "$file.tmp" "$file"; }
port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
"$server" --model "$file" --alias "$model" --host 127.0.0.1 --port "$port" --ctx-size 8192 --parallel 4 \
  > build/llama-server.log 2>&1 &
trap 'kill $!' EXIT
until grep -q 'listening on' build/llama-server.log; do
  kill -0 $! || { tail build/llama-server.log; exit 1; }
  sleep 0.2
done
ICL_TEST_ENDPOINT=http://127.0.0.1:$port/v1 "$@"
