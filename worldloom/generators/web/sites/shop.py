"""A shop. Its lists give names and prices, so products must be opened to be compared."""

import functools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import urlencode

from worldloom.core.settings import Json
from worldloom.generators.web.sites.site import DEEPEST, Address, Site, identity, matching
from worldloom.generators.web.sites.words import names

# The weight in grams and the price in dollars of the lightest and cheapest, and materials.
_GOODS = {
    "kettle": (600, 20, ("steel", "glass", "copper", "enamel")),
    "backpack": (450, 35, ("canvas", "nylon", "leather", "hemp")),
    "lamp": (700, 25, ("brass", "oak", "ceramic", "steel")),
    "headset": (160, 40, ("aluminium", "plastic", "carbon")),
    "tent": (1400, 90, ("nylon", "polyester", "canvas")),
    "chair": (3200, 60, ("beech", "oak", "steel", "rattan")),
    "clock": (300, 15, ("brass", "walnut", "steel")),
    "speaker": (500, 45, ("walnut", "aluminium", "plastic")),
}
_MODELS = [
    "Arc",
    "Atlas",
    "Breeze",
    "Cove",
    "Crest",
    "Dune",
    "Echo",
    "Ember",
    "Fjord",
    "Flint",
    "Grove",
    "Halo",
    "Isle",
    "Jade",
    "Luna",
    "Mesa",
    "Nova",
    "Onyx",
    "Peak",
    "Quill",
    "Reef",
    "Sage",
    "Tide",
    "Vale",
    "Wren",
    "Zephyr",
]
# By its wording: the fact that is compared, and whether more is better.
MERITS = {
    "lowest weight": ("Weight", False),
    "highest weight": ("Weight", True),
    "longest warranty": ("Warranty", True),
    "best rating": ("Rating", True),
    "largest stock": ("Stock", True),
}
DELIVERIES = ("Standard", "Express", "Pick-up")
QUANTITIES = ("1", "2", "3", "4", "5")
_GOODS_SOLD, _PER_PAGE = 4, 12


class Shop(Site):
    @staticmethod
    def draw(rng: random.Random) -> Json:
        name = f"{names(rng, 'place', 1)[0]} {rng.choice(('Goods', 'Supply', 'Market', 'Store'))}"
        brands, products = names(rng, "brand", DEEPEST), []
        for good in rng.sample(list(_GOODS), _GOODS_SOLD):
            for depth, brand in enumerate(rng.sample(brands, DEEPEST), start=1):
                products += _draw_range(rng, brand, good, 2 * depth)
        rng.shuffle(products)
        ids = map(str, rng.sample(range(10_000, 100_000), len(products)))
        return {**identity(rng, name), "products": dict(zip(ids, products, strict=True))}

    def tasks(self, depth: int, rng: random.Random) -> Iterator[Json]:
        ranges: dict[str, list[Json]] = {}
        for product in self._products.values():
            ranges.setdefault(f"{product['brand']} {product['good']}", []).append(product)
        for sort, rivals in ranges.items():
            for merit, (fact, is_more) in MERITS.items() if len(rivals) == 2 * depth else ():
                best = (max if is_more else min)(rivals, key=lambda rival: rival[fact.lower()])
                about = {"title": best["name"], "path": best["path"]}
                if rng.random() < 0.5:
                    task = f"Which {sort} has the {merit}? Answer with its full name."
                    yield {"task": task, **about, "fact": "Name", "answer": best["name"]}
                else:
                    count, how = rng.choice(QUANTITIES), rng.choice(DELIVERIES)
                    task = f"Order {count} of the {sort} with the {merit}. Choose {how} delivery."
                    yield {"task": task, **about, "fields": {"Quantity": count, "Delivery": how}}

    @functools.cached_property
    def menu(self) -> Sequence[tuple[str, str]]:
        goods = sorted({product["good"] for product in self._products.values()})
        return [(f"{good.title()}s", f"/{good}s") for good in goods]

    def page(self, address: Address) -> str | None:
        products = list(self._products.values())
        match address.parts:
            case []:
                return self.render("shop_home.html", title="Home", products=products[:4])
            case ["search"]:
                query = address.query.get("q", "")
                results = matching(query, products, (product["name"] for product in products))
                return self._list(f"Results for {query}", results, address)
            case [goods] if results := [p for p in products if f"{p['good']}s" == goods]:
                return self._list(goods.title(), results, address)
            case ["product", id, *rest] if id in self._products:
                return self._product_page(self._products[id], rest, address)
        return None

    def facts(self, address: Address) -> Mapping[str, str]:
        match address.parts:
            case ["product", id] if product := self._products.get(id):
                return {
                    "Name": product["name"],
                    "Material": product["material"].title(),
                    "Weight": f"{product['weight']} g",
                    "Warranty": f"{product['warranty']} months",
                    "Rating": f"{product['rating']:.1f} out of 5",
                    "Stock": f"{product['stock']} left",
                }
        return {}

    def has_sent_form(self, address: Address) -> bool:
        return address.parts[2:] == ["ordered"] and "delivery" in address.query

    @functools.cached_property
    def _products(self) -> dict[str, Json]:
        return {id: {**p, "path": f"/product/{id}"} for id, p in self.spec["products"].items()}

    def _list(self, title: str, products: list[Json], address: Address) -> str:
        if (order := address.query.get("sort")) in ("price", "name"):
            products = sorted(products, key=lambda product: product[order])
        pages = max(1, math.ceil(len(products) / _PER_PAGE))
        number = address.number("page", pages)
        return self.render(
            "shop_list.html",
            title=title,
            products=products[(number - 1) * _PER_PAGE :][:_PER_PAGE],
            count=len(products),
            number=number,
            pages=pages,
            link=lambda **changes: f"{address.path}?{urlencode({**address.query, **changes})}",
        )

    def _product_page(self, product: Json, rest: list[str], address: Address) -> str | None:
        if not rest:
            facts = dict(self.facts(address))
            title = facts.pop("Name")
            return self.render("shop_product.html", title=title, product=product, facts=facts)
        if self.has_sent_form(address):
            rows = {"Product": product["name"]} | {k.title(): v for k, v in address.query.items()}
            return self.render("sent.html", title="Thank you for your order", rows=rows)
        choices = {"quantities": QUANTITIES, "deliveries": DELIVERIES}
        if rest == ["checkout"]:
            return self.render("shop_checkout.html", title="Checkout", product=product, **choices)
        return None


def _draw_range(rng: random.Random, brand: str, good: str, count: int) -> list[Json]:
    """A brand's products of one sort. No two are level in anything that a task compares."""
    grams, dollars, materials = _GOODS[good]
    columns = {
        "name": [f"{brand} {model} {good.title()}" for model in rng.sample(_MODELS, count)],
        "weight": rng.sample(range(grams, 3 * grams, 10), count),
        "warranty": rng.sample(range(6, 61, 3), count),
        "rating": [tenths / 10 for tenths in rng.sample(range(28, 51), count)],
        "stock": rng.sample(range(6, 90), count),
        "price": [whole - 0.01 for whole in rng.sample(range(dollars, 4 * dollars), count)],
        "material": rng.choices(materials, k=count),
        "hue": [rng.randrange(360) for _ in range(count)],
    }
    rows = zip(*columns.values(), strict=True)
    return [{"brand": brand, "good": good, **dict(zip(columns, r, strict=True))} for r in rows]
