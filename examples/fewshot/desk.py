"""A few-shot ticket router: LangChain finds the nearest examples, and a small model reads them.

It needs `pip install langchain-core`. Users' feedback would join `selector`, as in `feedback`.
"""

import csv
from functools import cache
from pathlib import Path
from statistics import multimode

import torch
from langchain_core.embeddings import Embeddings
from langchain_core.example_selectors import SemanticSimilarityExampleSelector
from langchain_core.prompts import PromptTemplate
from langchain_core.vectorstores import InMemoryVectorStore
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL, TEAMS = "HuggingFaceTB/SmolLM2-135M", ["billing", "delivery", "technical"]

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


class MiniLM(Embeddings):
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")

    def embed_documents(self, texts):
        return self.encoder.encode(texts).tolist()

    def embed_query(self, text):
        return self.embed_documents([text])[0]


with Path(__file__).with_name("examples.csv").open(encoding="utf-8") as file:
    selector = SemanticSimilarityExampleSelector.from_examples(
        list(csv.DictReader(file)), MiniLM(), InMemoryVectorStore, k=4, input_keys=["ticket"]
    )


def feedback(ticket, team):
    selector.add_example({"ticket": ticket, "team": team})


@cache
@torch.inference_mode()
def likeliest_team(prompt):
    logits = model(**tokenizer(prompt, return_tensors="pt"), logits_to_keep=1).logits[0, -1]
    return max(TEAMS, key=lambda team: logits[tokenizer.encode(f" {team}")[0]])


def route(text):
    """The nearest example stands last, next to the ticket."""
    shown = PromptTemplate.from_template("Ticket: {ticket}\nTeam: {team}")
    parts = [shown.format(**example) for example in reversed(selector.select_examples({"ticket": text}))]
    return likeliest_team("\n\n".join([*parts, f"Ticket: {text}\nTeam:"]))


def route_by_vote(text):
    """The fifteen nearest examples vote, so a few bad ones can't decide. The model only settles a tie."""
    nearest = selector.vectorstore.similarity_search(text, k=15)
    teams = multimode(example.metadata["team"] for example in nearest)
    return teams[0] if len(teams) == 1 else route(text)
