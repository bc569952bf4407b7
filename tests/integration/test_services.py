"""Real frameworks under real servers, with workers that are recycled."""

import json
import sys

import pytest
from services import (
    CONTROL,
    Recording,
    free_port,
    get,
    script,
    start_program,
    wait_for_port,
    with_descendants,
)
from support import count, need_module, need_tool, slow, wait_for

DJANGO = """
import django
from django.conf import settings
from aprof.integrations.web import label_requests
settings.configure(
    ROOT_URLCONF="shop", ALLOWED_HOSTS=["*"], SECRET_KEY="test", MIDDLEWARE=["shop.timing"],
    REST_FRAMEWORK={"UNAUTHENTICATED_USER": None, "DEFAULT_AUTHENTICATION_CLASSES": [],
                    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"]},
)
django.setup()
from django.core.wsgi import get_wsgi_application
from django.urls import include, path
from rest_framework import generics, serializers
class Visit: pass
class Stamp: pass
def timing(get_response):
    def middleware(request):
        Stamp()
        return get_response(request)
    return middleware
class Item(serializers.Serializer):
    name = serializers.CharField()
ITEMS = [{"name": str(number)} for number in range(200)]
class Items(generics.ListAPIView):
    serializer_class = Item
    def get_queryset(self):
        Visit()
        return ITEMS
urlpatterns = [path("api/", include([path("shops/<int:shop>/items/", Items.as_view())]))]
application = label_requests(get_wsgi_application())
"""
DJANGO_ROUTE = "/api/shops/<int:shop>/items/"

FASTAPI = """
from fastapi import APIRouter, FastAPI
from aprof.integrations.web import label_requests
class Visit: pass
app = label_requests(FastAPI())
router = APIRouter(prefix="/api")
@router.get("/shops/{shop}/items/")
def items(shop: int):
    Visit()
    return [{"name": str(shop)}]
app.include_router(router)
"""

CELERY = """
import os
from celery import Celery
from aprof.integrations.celery import label_tasks
class Visit: pass
app = label_tasks(Celery("shop", broker=os.environ["BROKER"], backend=os.environ["BROKER"]))
@app.task(bind=True, autoretry_for=(KeyError,))
def add(self, left, right):
    Visit()
    return left + right
"""


def line_of(source, text):
    return [line.strip() for line in source.lstrip("\n").splitlines()].index(text) + 1


def serve_twenty(project, master, port, how, *options):
    wait_for_port(port)
    assert get(f"http://127.0.0.1:{port}/api/shops/0/items/")[0] == 200
    wait_for(lambda: len(with_descendants(master.pid)) >= 3)
    with Recording(project, master.pid, how, *options) as recording:
        statuses = [get(f"http://127.0.0.1:{port}/api/shops/{shop}/items/")[0] for shop in range(20)]
    assert statuses == [200] * 20
    profile = project.load()
    assert [note.text for note in profile.notes if note.severity == "incomplete"] == [], recording.said
    assert "aprof:" not in (project.path / "log.txt").read_text()
    return profile


def assert_twenty(profile, source, key, value):
    where = {"line": line_of(source, "Visit()"), "labels": ((key, value),)}
    assert count(profile, "shop.Visit") == count(profile, "shop.Visit", **where) == 20
    assert profile.entries(key) == {value: 20}


@slow
@pytest.mark.parametrize("how", ["start", "record"])
@pytest.mark.parametrize("preload", [False, True])
def test_django_under_gunicorn_with_recycling(project, how, preload):
    need_module("rest_framework")
    project.write("shop.py", DJANGO)
    port = free_port()
    options = f"shop --workers 2 --max-requests 6 --bind 127.0.0.1:{port}".split() + ["--preload"] * preload
    master = start_program(project, script("gunicorn"), *options, env=CONTROL)
    profile = serve_twenty(project, master, port, how)
    assert_twenty(profile, DJANGO, "route", DJANGO_ROUTE)
    assert count(profile, "shop.Stamp", labels=(("route", DJANGO_ROUTE),)) == 20
    assert profile.processes >= 5  # the master, and at least the four workers that 21 requests need

    served = [row for row in profile.rows if row.labels and not row.importing]
    total = count(served, field="bytes")
    assert count(served, field="bytes", function="timing.<locals>.middleware") < total / 100
    assert not any(row.file == script("gunicorn") for row in served)
    packages = project.report("--by", "package").splitlines()
    assert next(line for line in packages if "%" not in line and line.startswith(" ")).endswith(
        "rest_framework"
    )
    assert "--include gunicorn" not in project.report()
    per_request = next(
        line for line in project.report("--by", "label:route").splitlines() if DJANGO_ROUTE in line
    )
    assert per_request.split()[:2] == [
        "20",
        f"{sum(row.bytes for row in served if not row.estimated) / 20:,.0f}",
    ]


@slow
@pytest.mark.parametrize("how", ["start", "record"])
@pytest.mark.parametrize("loading", [[], ["--lazy-apps"]])
def test_django_under_uwsgi_with_recycling(project, how, loading):
    need_module("rest_framework")
    project.write("shop.py", DJANGO)
    port = free_port()
    options = "--master --processes 2 --max-requests 6 --min-worker-lifetime 0 --module shop --http-socket"
    master = start_program(
        project,
        need_tool("uwsgi"),
        "-H",
        sys.prefix,
        *options.split(),
        f"127.0.0.1:{port}",
        *loading,
        env=CONTROL,
    )
    profile = serve_twenty(project, master, port, how)
    assert_twenty(profile, DJANGO, "route", DJANGO_ROUTE)
    assert profile.processes >= 5


@slow
@pytest.mark.parametrize(
    ("how", "is_launched"),
    [("record", False), ("start", False), ("start", True), ("record", True)],
)
def test_fastapi_under_uvicorn_with_two_workers(project, how, is_launched):
    need_module("fastapi")
    project.write("shop.py", FASTAPI)
    port = free_port()
    options = f"shop:app --workers 2 --port {port} --timeout-worker-healthcheck 60".split()
    words = [script("aprof"), "--control", "uvicorn"] if is_launched else [script("uvicorn")]
    env = {"PATH": script("")} if is_launched else CONTROL
    master = start_program(project, *words, *options, env=env)
    wait_for(
        lambda: (log := project.path / "log.txt").exists() and log.read_text().count("startup complete") == 2
    )
    profile = serve_twenty(project, master, port, how)
    assert_twenty(profile, FASTAPI, "route", "/api/shops/{shop}/items/")
    assert not [row for row in profile.rows if row.via and row.file in ("<string>", script("uvicorn"))]


@pytest.mark.parametrize("how", ["record", pytest.param("start", marks=slow)])
def test_a_celery_prefork_worker_with_recycling(project, how):
    need_module("celery")
    project.write("shop.py", CELERY)
    port = free_port()
    start_program(project, need_tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")
    wait_for_port(port)
    project.env["BROKER"] = f"redis://127.0.0.1:{port}"
    options = [
        "-A",
        "shop",
        "worker",
        "-c",
        "2",
        "--max-tasks-per-child",
        "6",
        "--without-mingle",
        "--without-gossip",
    ]
    master = start_program(project, script("celery"), *options, env=CONTROL)
    send = "import shop; print([r.get(60) for r in [shop.add.delay(n, 1) for n in range({})]])"
    assert project.python("-c", send.format(1)).stdout == "[1]\n"
    with Recording(project, master.pid, how):
        assert json.loads(project.python("-c", send.format(20)).stdout) == list(range(1, 21))
    profile = project.load()
    assert_twenty(profile, CELERY, "task", "shop.add")
    assert profile.processes >= 5
    assert [note.text for note in profile.notes if note.severity != "info"] == []
