"""Data jobs whose memory lies in C libraries, for native.py. `python benchmarks/data_jobs.py NAME` runs one.

A line that ends in `# heavy` is where the job's memory should be charged. It prints how much the process's
resident size grew by, from after its imports to its peak, and the CPU time of the job.
"""

import importlib
import json
import sys
import time


def pandas_job(pandas, numpy, pyarrow):
    numbers = pandas.Series(numpy.arange(3_000_000))  # heavy
    names = numbers.astype("int64[pyarrow]").astype(pandas.ArrowDtype(pyarrow.string()))  # heavy
    emails = names + "@customers.example.org"  # heavy
    frame = pandas.DataFrame({"id": numbers, "email": emails, "shout": emails.str.upper()})  # heavy
    return frame[frame["email"].str.contains("7")]  # heavy


def polars_job(polars):
    frame = polars.select(id=polars.int_range(0, 8_000_000))  # heavy
    frame = frame.with_columns(key=polars.col("id") % 500_000, price=polars.col("id") * 0.37)  # heavy
    totals = frame.group_by("key").agg(polars.col("price").sum())  # heavy
    return frame.join(totals, on="key")  # heavy


def pyarrow_job(pyarrow, compute):
    ones = pyarrow.repeat(1, 6_000_000)  # heavy
    ids = compute.cumulative_sum(ones)  # heavy
    table = pyarrow.table({"id": ids, "text": compute.cast(ids, pyarrow.string())})  # heavy
    return table.sort_by([("id", "descending")])  # heavy


def sklearn_job(ensemble, numpy):
    random = numpy.random.default_rng(0)
    features = random.random((25_000, 8), dtype="float32")  # heavy
    labels = random.integers(0, 40, len(features))
    forest = ensemble.RandomForestClassifier(24, n_jobs=2, max_features=1, random_state=0)
    return forest.fit(features, labels)  # heavy


def pillow_job(image, filters):
    photo = image.radial_gradient("L").resize((5000, 4000)).convert("RGB")  # heavy
    blurred = photo.filter(filters.BoxBlur(2))  # heavy
    return image.blend(photo, blurred, 0.5)  # heavy


def lxml_job(etree):
    text = b"<shop>" + b"<item sku='a17' stock='3'><name>Kettle</name></item>" * 250_000 + b"</shop>"  # heavy
    root = etree.fromstring(text)  # heavy
    return root, root.xpath("count(//name)")  # heavy


def sqlite_job(sqlite3):
    database = sqlite3.connect(":memory:")
    rows = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 600000)"
    database.execute(f"create table t as {rows} select i, hex(randomblob(100)) as body from n")  # heavy
    database.execute("create index by_body on t(substr(body, 1, 40))")  # heavy
    return database


def torch_job(torch):
    layers = [torch.nn.Linear(2048, 2048) for _ in range(6)]  # heavy
    model = torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.ReLU())))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2):
        loss = model(torch.randn(512, 2048)).square().mean()  # heavy
        loss.backward()  # heavy
        optimizer.step()  # heavy
    return model


#: By name: the job, the modules that it takes, and others that it would import on the way.
JOBS = {
    "pandas": (pandas_job, "pandas numpy pyarrow", "pyarrow.compute"),
    "Polars": (polars_job, "polars", ""),
    "PyArrow": (pyarrow_job, "pyarrow pyarrow.compute", "pandas"),
    "scikit-learn": (sklearn_job, "sklearn.ensemble numpy", "numpy.random"),
    "Pillow": (pillow_job, "PIL.Image PIL.ImageFilter", ""),
    "lxml": (lxml_job, "lxml.etree", ""),
    "SQLite": (sqlite_job, "sqlite3", ""),
    "PyTorch": (torch_job, "torch", "torch._dynamo"),
}


def status_bytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))


def run(name):
    job, taken, others = JOBS[name]
    modules = list(map(importlib.import_module, (taken + " " + others).split()))[: len(taken.split())]
    before, started = status_bytes("VmRSS"), time.process_time()
    result = job(*modules)
    seconds = time.process_time() - started
    # This is `ru_maxrss`, without the parent's peak, which that inherits.
    print(json.dumps({"growth": status_bytes("VmHWM") - before, "seconds": seconds}))
    return result


if __name__ == "__main__":
    run(sys.argv[1])
