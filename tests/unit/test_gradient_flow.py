"""Advice to detach is given only for what the program's source never back-propagates."""

import ast
import textwrap

import pytest

from _aprof.explain.gradient_flow import Flows

#: Each program below follows this one.
KEEPING = """
import torch
kept = []
for batch in batches:
    kept.append(model(batch))
"""

NEEDED = {
    "summed": "torch.stack(kept).sum().backward()",
    "one by one": "for weight, one in zip(weights, kept): (weight * one).backward()",
    "by autograd.grad": "torch.autograd.grad(kept[0], inputs)",
    "with a scaler": "scaler.scale(sum(one.float() for one in kept)).backward()",
    "through a function": "def mean(terms): return sum(terms) / len(terms)\nmean(terms=kept).backward()",
    "in a function": "def learn(terms): terms.pop().backward()\nlearn(kept)",
    "as a default": "def learn(terms=kept): terms[0].backward()\nlearn()",
    "by a lambda": "list(map(lambda one: one.backward(), kept))",
    "by a method as a value": "list(map(torch.Tensor.backward, kept))",
    "by a bound method": "later = kept[0].backward\nlater()",
    "in a thread": "def learn(terms): terms[0].backward()\nThread(target=learn, args=[kept]).start()",
    "under an attribute that tensors have too": "box.data = kept\nbox.data[0].backward()",
    "by getattr": "box.terms = kept\ngetattr(other, 'terms')[0].backward()",
    "as a field": "class Box:\n    terms: list\ndef learn(): find().terms[0].backward()\nBox(kept)",
    "in a with statement": "with nullcontext(kept) as terms: terms[0].backward()",
    "in a match": "match kept:\n    case [first, *_]: first.backward()",
    "by a library's function": "import lightning\nlightning.learn(kept)",
    "by a library's object": "from learning import Trainer\ntrainer = Trainer()\ntrainer.fit(kept)",
    "by a framework": "class Model(Base):\n    def training_step(self): return sum(kept)",
    "imported by another name": "from app import kept as terms\nterms[0].backward()",
    "as a module's attribute": "from package import app\napp.kept[0].backward()",
}
SPARE = {
    "never used": "",
    "reported": "print(torch.stack(kept).mean(), sorted(kept, key=lambda one: one.item()))",
    "beside another backward": "model(batch).backward()\noptimizer.step()",
    "detached": "(model(batch) - kept[0].detach() - kept[1].data * len(kept)).backward()",
    "logged as a number": "import wandb\nwandb.log({'loss': sum(kept).item()})",
    "from a library's model": "from timm import Net\nmodel = Net()\nhistory = [model(x)]\nhistory.append(kept)",
    "beside a callback": "def work(rank): model(rank).backward()\nspawn(work)\ntorch.cat(kept)",
    "in a program with a model": "class Net(Module):\n    def forward(self, x): return x\ntorch.cat(kept)",
}


def keepers(source):
    flows = Flows({"app.py": ast.parse(textwrap.dedent(source))})
    return {one.key: one for one in flows.keepers}


@pytest.mark.parametrize("use", NEEDED.values(), ids=NEEDED)
def test_a_graph_that_may_be_back_propagated_is_needed(use):
    assert "kept" not in keepers(KEEPING + use)


@pytest.mark.parametrize("use", SPARE.values(), ids=SPARE)
def test_any_other_graph_is_spare(use):
    assert ast.unparse(keepers(KEEPING + use)["kept"].statement) == "kept.append(model(batch))"


def test_what_is_added_under_one_name_is_needed_under_another():
    source = """
        def collect(into):
            into.append(model(batch))
        terms = []
        collect(terms)
    """
    assert "collect(): into" in keepers(source)
    assert "collect(): into" not in keepers(textwrap.dedent(source) + "terms[0].backward()")


def test_only_a_sum_that_outlives_its_round_accumulates():
    source = """
        for batch in batches:
            loss = model(batch)
            loss += penalty()
            total += loss
    """
    assert [key for key, one in keepers(source).items() if one.accumulates] == ["total"]
