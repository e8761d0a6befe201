"""Prints the data of the installed genai-prices in its JSON format, with a line for each model."""

import dataclasses
import datetime
import json
from decimal import Decimal
from typing import Any

from genai_prices import data, types

# Cadre reads none of these.
UNUSED = {
    "attribution",
    "deprecated",
    "description",
    "extractors",
    "price_comments",
    "price_variants",
    "pricing_urls",
}


def plain(value: object) -> Any:
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, types.ModelPrice) or dataclasses.is_dataclass(value):
        fields = vars(value).items()
        # Python spells the keys `and` and `or` with an underscore.
        return {
            name.rstrip("_"): plain(field)
            for name, field in fields
            if field is not None and name not in UNUSED and not name.startswith("_")
        }
    return value


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def provider_text(provider: dict[str, Any]) -> str:
    models = provider.pop("models")
    for model in models:
        model.pop("name", None)
    lines = ",\n".join(compact(model) for model in models)
    return f'{compact(provider)[:-1]},"models":[\n{lines}\n]}}'


print("[" + ",\n".join(provider_text(provider) for provider in plain(data.providers)) + "]")
