"""A small Django shop: `python benchmarks/django_shop.py [ROUNDS]` calls its routes through WSGI.

It has the default middleware, the ORM, templates and Django REST framework, so that its stacks are as deep
as a real service's. The search view leaks.
"""

import io
import sys
from decimal import Decimal

import django
from django.conf import settings

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["*"],
    SECRET_KEY="benchmark",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "django.contrib.sessions"],
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
        "django.middleware.clickjacking.XFrameOptionsMiddleware",
    ],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
)
django.setup()

# Django's models and Django REST framework can be imported only once it is set up.
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import connection, models  # noqa: E402
from django.http import HttpResponse, JsonResponse  # noqa: E402
from django.template import engines  # noqa: E402
from django.urls import path  # noqa: E402
from rest_framework import generics, serializers  # noqa: E402

URLS = ["/orders/", "/products/", "/search/?q=kettle", "/invoice/7/"]
SEARCHES = []
CATALOGUE = engines["django"].from_string(
    "{% for p in products %}<li>{{ p.name|title }}: {{ p.price }} {{ p.summary }}</li>{% endfor %}"
)


class Product(models.Model):
    name = models.CharField(max_length=80)
    description = models.TextField()
    price = models.DecimalField(max_digits=8, decimal_places=2)

    class Meta:
        app_label = "shop"

    def words(self):
        return [word.lower() for word in self.description.split()]

    def summary(self):
        return " ".join(self.words()[:8])


class Order(models.Model):
    product = models.ForeignKey(Product, models.CASCADE)
    quantity = models.IntegerField()

    class Meta:
        app_label = "shop"

    def total(self):
        return self.product.price * self.quantity


class OrderSerializer(serializers.ModelSerializer):
    total = serializers.SerializerMethodField()

    class Meta:
        model = Order
        fields = ("id", "quantity", "total")

    def get_total(self, order):
        return f"{order.total():.2f}"


class Orders(generics.ListAPIView):
    serializer_class = OrderSerializer

    def get_queryset(self):
        return list(Order.objects.order_by("-id")[:25])


def products(request):
    page = list(Product.objects.all()[:40])
    return HttpResponse(CATALOGUE.render({"products": page}))


def search(request):
    found = [product for product in Product.objects.all() if request.GET["q"] in product.words()]
    SEARCHES.append({"query": request.GET["q"], "found": found})
    return JsonResponse({"names": [product.name for product in found]})


def invoice(request, number):
    orders = Order.objects.select_related("product").filter(quantity=number)
    lines = [f"{order.product.name:<40}{order.total():>10}" for order in orders]
    return HttpResponse("\n".join(lines))


urlpatterns = [
    path("orders/", Orders.as_view()),
    path("products/", products),
    path("search/", search),
    path("invoice/<int:number>/", invoice),
]


def fill_database():
    with connection.schema_editor() as editor:
        editor.create_model(Product)
        editor.create_model(Order)
    kinds = "kettle", "toaster", "blender"
    made = Product.objects.bulk_create(
        Product(
            name=f"{kinds[n % 3]} {n}",
            description=f"A sturdy {kinds[n % 3]} of brushed steel, for every kitchen. " * 4,
            price=Decimal(n) + Decimal("0.99"),
        )
        for n in range(90)
    )
    Order.objects.bulk_create(Order(product=made[n % 90], quantity=n % 10) for n in range(600))


def get(application, url):
    route, _, query = url.partition("?")
    environ = {
        "REQUEST_METHOD": "GET",
        "PATH_INFO": route,
        "QUERY_STRING": query,
        "SERVER_NAME": "shop",
        "SERVER_PORT": "80",
        "wsgi.input": io.BytesIO(),
        "wsgi.url_scheme": "http",
    }
    statuses = []
    response = application(environ, lambda status, headers: statuses.append(status))
    b"".join(response)
    response.close()
    assert statuses == ["200 OK"], statuses


def serve(application, rounds):
    for url in URLS * rounds:
        get(application, url)


def create_application():
    """For a server: `gunicorn "django_shop:create_application()"`."""
    fill_database()
    return get_wsgi_application()


if __name__ == "__main__":
    from aprof.integrations.web import label_requests

    serve(label_requests(create_application()), int(sys.argv[1]) if sys.argv[1:] else 200)
