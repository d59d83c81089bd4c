"""How a model in training lies over the processes: whole in each, or a shard in each (FSDP)."""

from collections.abc import Callable
from typing import Any

import torch


def _optimizer(model: Any) -> torch.optim.Optimizer:
    return torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], weight_decay=0.0, fused=True)


class Replicated:
    """`make` gives the model to start from, on the CPU. Every process calls every method."""

    def __init__(self, make: Callable[[], Any], accelerator: Any) -> None:
        self.model = make().to(accelerator.device)
        self.wrapped, self.optimizer = accelerator.prepare(self.model, _optimizer(self.model))
        # Autocast is entered by hand, so that the model itself can be copied and checked in full precision.
        accelerator.unwrap_model(self.wrapped, keep_fp32_wrapper=False)

    def state(self) -> dict[str, Any]:
        every = self.model.named_parameters(remove_duplicate=False)
        frozen = {name for name, weight in every if not weight.requires_grad}
        trained = {name: value for name, value in self.model.state_dict().items() if name not in frozen}
        return {"model": trained, "optimizer": self.optimizer.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(
            state["model"], strict=all(p.requires_grad for p in self.model.parameters())
        )
        self.optimizer.load_state_dict(state["optimizer"])

    def whole(self) -> Any:
        """An ordinary model with today's weights, in the main process at least."""
        return self.model


class Sharded:
    """Each layer's weights, gradients and optimiser state are divided among the processes."""

    def __init__(self, make: Callable[[], Any], accelerator: Any) -> None:
        from torch.distributed import checkpoint, device_mesh, fsdp
        from torch.distributed.checkpoint.state_dict import StateDictOptions

        self._make, self._main, self._states = make, accelerator.is_main_process, checkpoint.state_dict
        self._gathered = StateDictOptions(full_state_dict=True, cpu_offload=True)
        self.model = self.wrapped = make()
        mesh = device_mesh.init_device_mesh(accelerator.device.type, (accelerator.num_processes,))
        layers = [m for m in self.model.modules() if type(m).__name__ in (self.model._no_split_modules or ())]
        for module in (*layers, self.model):
            fsdp.fully_shard(module, mesh=mesh)
        self.optimizer = accelerator.prepare(_optimizer(self.model))

    def state(self) -> dict[str, Any]:
        both = self._states.get_state_dict(self.model, self.optimizer.optimizer, options=self._gathered)
        return dict(zip(("model", "optimizer"), both, strict=True))

    def restore(self, state: dict[str, Any]) -> None:
        self._states.set_state_dict(
            self.model,
            self.optimizer.optimizer,
            model_state_dict=state["model"],
            optim_state_dict=state["optimizer"],
            options=self._gathered,
        )

    def whole(self) -> Any:
        weights = self._states.get_model_state_dict(self.model, options=self._gathered)
        if not self._main:
            return None
        model = self._make()
        model.load_state_dict(weights)
        return model
