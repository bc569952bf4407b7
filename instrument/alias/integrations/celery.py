"""Labels Celery tasks with their names."""

from _aprof.integrations.celery import label_tasks

__all__ = ["label_tasks"]
