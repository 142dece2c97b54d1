"""Making sure that a replica runs the weights that the settings name."""

from worldloom.core.settings import Json
from worldloom.models.openai import OpenAI
from worldloom.models.openai.http import Connection, DownError, HttpError, RefusedError, SetupError

_LISTING_SECONDS = 30.0


def admit(model: OpenAI, server: Connection) -> Json:
    """What a replica says of the model, once it has loaded any adapter. Raises HttpError."""
    checkpoint = model.checkpoint
    if not (checkpoint or model.check_name):
        return {}
    cards = _cards(server)
    if checkpoint is None or checkpoint.version in cards:
        return _card(cards, model.version)
    if "adapter_config.json" not in checkpoint.files:
        raise SetupError(
            f"it serves {_names(cards)}, and this round plays the weights in {checkpoint.url}. "
            f"Serve those with --served-model-name {checkpoint.version} and run the same command "
            "again, or use `serve` in place of `endpoints`"
        )
    if model.serve:  # a replica that has restarted is given the adapter by its own pod
        raise DownError(f"it does not serve {checkpoint.version} yet")
    _card(cards, model.model)  # an adapter is of no use on other weights
    folder, failure = checkpoint.for_playing.fetch().resolve(), None
    try:
        server.ask("load_lora_adapter", {"lora_name": model.version, "lora_path": str(folder)})
    except HttpError as error:
        if not error.status or error.status in (408, 429, 502, 503):
            raise
        failure = error  # which is as well, if another worker has just loaded it
    if model.version not in (cards := _cards(server)):
        raise SetupError(
            f"it cannot load the adapter {model.version} ({failure or 'it is not listed'}). It "
            f"must be able to read {folder}, and be vLLM with --enable-lora, a large enough "
            "--max-lora-rank and VLLM_ALLOW_RUNTIME_LORA_UPDATING=1"
        )
    return _card(cards, model.version)


def _cards(server: Connection) -> dict[str, Json]:
    remedy = "does the URL end in /v1? For a server that lists none, set `check_name: false`"
    try:
        listed = server.ask("models", timeout=_LISTING_SECONDS)["data"]
        return {str(card["id"]): card for card in listed}
    except (LookupError, TypeError) as error:
        raise SetupError(f"its answer is no list of models; {remedy}") from error
    except (SetupError, RefusedError) as error:
        if error.status in (401, 403):
            raise SetupError(f"{error}; check `api_key`") from error
        raise SetupError(f"it lists no models ({error}); {remedy}") from error


def _card(cards: dict[str, Json], name: str) -> Json:
    # Gemini and Ollama list a model under a longer name than the one that they are asked for.
    listed = [alias for alias in (name, f"models/{name}", f"{name}:latest") if alias in cards]
    if not listed:
        raise SetupError(
            f"it serves {_names(cards)}, not {name}; for an alias that it does not list, set "
            "`check_name: false`"
        )
    card = cards[listed[0]]
    base = cards.get(card.get("parent") or "", {})
    return base | {key: value for key, value in card.items() if value is not None}


def _names(cards: dict[str, Json]) -> str:
    return ", ".join(list(cards)[:8]) + ", …" * (len(cards) > 8) or "nothing"
