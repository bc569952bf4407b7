"""PyTorch's autograd graphs: the advised change is made, and what it saves is measured from outside."""

import json

import pytest
from explaining import changed, check_saving, explain, of_kind
from support import need_module

MODEL = """\
import time, torch
from torch import nn
torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(8, 512), nn.ReLU(), nn.Linear(512, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.5)
batch = torch.ones(2000, 8)
"""


@pytest.fixture
def training(project):
    """A project with PyTorch, in which malloc returns freed tensors to the kernel.

    Otherwise glibc before 2.38 leaves gaps between them, whose sum varies widely from run to run.
    """
    need_module("torch")
    project.env["MALLOC_MMAP_THRESHOLD_"] = "131072"
    return project


def program(source):
    return MODEL + changed(source)


def check_detaching(project, source, old, new):
    finding = check_saving(project, "autograd-graph", program(source), old, new)
    assert f"`{new}`" in finding["text"]
    assert old in program(source).splitlines()[finding["line"] - 1]
    return finding


@pytest.mark.long
def test_losses_of_an_evaluation_are_a_graph_finding_and_not_a_leak(training):
    source = """
        LOSSES = []

        def evaluate():
            loss = model(batch).square().mean()
            LOSSES.append(loss)

        for _ in range(60):
            evaluate()
            time.sleep(0.05)
    """
    finding = check_detaching(training, source, "LOSSES.append(loss)", "LOSSES.append(loss.detach())")
    assert finding["holder"] == "__main__.LOSSES[*]"
    leaks = of_kind(json.loads((training.path / "out.json").read_text()), "leak")
    assert not [one for one in leaks if "LOSSES" in one["holder"]]


@pytest.mark.long
def test_a_few_outputs_save_all_graphs_but_one(training):
    source = """
        def predict():
            large, outputs = torch.ones(20_000, 8), []
            for _ in range(4):
                outputs.append(model(large))
                time.sleep(0.2)
            return torch.cat(outputs)

        model[1].inplace = True
        print(predict().shape)
    """
    check_detaching(training, source, "outputs.append(model(large))", "outputs.append(model(large).detach())")


@pytest.mark.long
def test_a_total_keeps_the_nodes_after_backward(training):
    source = """
        model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(4)))  # its tensors are too small to leave gaps
        total, small = 0, batch[:1]
        for _ in range(4000):
            loss = model(small).square().mean()
            loss.backward()
            total += loss
        time.sleep(0.3)
        print(total.item())
    """
    check_detaching(training, source, "total += loss", "total += loss.detach()")


@pytest.mark.long
def test_a_metric_on_an_object_and_a_list_that_shares_its_graphs(training):
    source = """
        class Meter:
            sum = count = 0

            def update(self, value):
                self.last = value
                self.sum += value
                self.count += 1
                self.mean = self.sum / self.count

        meter, outputs = Meter(), []
        for _ in range(50):
            output = model(batch)
            outputs.append(output)
            meter.update(output.mean())
        time.sleep(0.3)
        print(meter.mean.item(), len(outputs))
    """
    edits = "self.sum += value", "self.sum += value.detach()", "append(output)", "append(output.detach())"
    finding = check_saving(training, "autograd-graph", program(source), *edits)
    assert "`self.sum += value.detach()`" in finding["text"]
    assert "`outputs.append(output.detach())`" in finding["text"]


@pytest.mark.long
def test_near_misses_beside_one_real_case(training):
    source = """
        class Unrolled(nn.Module):
            def forward(self, state):
                states = []
                for _ in range(5):
                    state = batch + model(state)
                    states.append(state)
                return states

        def evaluate():
            total = 0
            for _ in range(10):
                total += model(batch).mean()
            return total

        losses, log, detached, numbers, quiet, layers, accumulated = [], [], [], [], [], [], 0
        for _ in range(5):
            losses.append(model(batch).mean())
            log.append(losses[-1])
            accumulated += model(batch).mean()
            detached.append(model(batch).detach())
            numbers.append(model(batch).mean().item())
            with torch.no_grad():
                quiet.append(model(batch))
        for layer in [nn.Linear(8, 512), *(nn.Tanh() for _ in range(5))]:
            layers.append(layer(layers[-1] if layers else batch))
        outputs, score = Unrolled()(batch), evaluate()
        time.sleep(1)
        (torch.stack(losses).sum() + accumulated + sum(one.mean() for one in outputs)).backward()
        print(len(log), len(detached), len(numbers), len(quiet), len(layers), score.item())
    """
    (finding,) = of_kind(explain(training, program(source)), "autograd-graph")
    assert finding["change"].count(".detach()") == 1
    assert "`total += model(batch).mean().detach()`" in finding["change"]


@pytest.mark.slow
def test_tensors_of_an_unknown_layout_are_passed_over(project):
    source = """
        import ctypes, random, sys, time, types

        sys.modules["torch._C"] = module = types.ModuleType("torch._C")
        module.TensorBase = ctypes.Array  # its first field points to a block, as a tensor's does
        libc = ctypes.CDLL(None)
        libc.calloc.restype = ctypes.c_void_p
        sizes = [random.randrange(1, 12) for _ in range(5000)]
        kept = [(ctypes.c_size_t * size).from_address(libc.calloc(size, 8)) for size in sizes]
        code, data = ctypes.cast(libc.getpid, ctypes.c_void_p).value, id(int)
        words = [0, 8, 2**63, *range(code, code + 2000), *range(data, data + 20_000, 8)]
        words += map(ctypes.addressof, kept)
        for one in kept:
            one[:] = random.choices(words, k=len(one))
        copies = [str(10**200) + str(n % 2) for n in range(50_000)]
        time.sleep(0.3)
        print(len(kept), len(copies))
    """
    document = explain(project, source)
    assert of_kind(document, "duplicates"), "the walk came to its end"
    assert not of_kind(document, "autograd-graph")
