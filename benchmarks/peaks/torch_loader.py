"""A DataLoader's forked workers read a list of records, and so copy it."""

import torch
from torch.utils.data import DataLoader, Dataset

RECORDS = [{"path": f"/data/{n:09}.jpg", "label": n % 10} for n in range(100_000)]


class Images(Dataset):
    def __len__(self):
        return len(RECORDS)

    def __getitem__(self, index):
        return torch.full((256,), float(len(RECORDS[index]["path"]))), RECORDS[index]["label"]


embeddings = torch.ones(100_000, 400)  # lean: pass
features = torch.rand(100_000, 250)  # lean: pass
model = torch.nn.Linear(256, 10)
for images, labels in DataLoader(Images(), batch_size=500, num_workers=2, multiprocessing_context="fork"):
    torch.nn.functional.cross_entropy(model(images), labels).backward()
