"""Naming an application. Its address and its headers come from the options alone, and are stored nowhere."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from icltools.core.declared import Option, flag
from icltools.core.errors import UserError
from icltools.core.secrets import stand_in
from icltools.core.traits import declares
from icltools.data.answers.json_parts import compiled
from icltools.models.base import Concurrency, ModelOptions, Refusal, RequestTimeout, Source


class AppOptions(ModelOptions):
    app: Annotated[
        str | Any,
        Option(
            "Your application, which gets the query alone: package.module:NAME, FILE.py:NAME or a URL.",
            recorded=False,
        ),
    ] = None
    body: Annotated[
        str | Any,
        Option("For a URL: the JSON to send, with {FIELD} in its strings. Default: the fields."),
    ] = None
    http_method: Annotated[
        Literal["POST", "GET", "PUT"] | None,
        Option("For a URL: POST, the default, PUT, or GET, which sends the body as a query.", recorded=False),
    ] = None
    form: Annotated[bool, Option("For a URL: send the body as a form.", recorded=False)] = False
    header: Annotated[
        Sequence[str] | None,
        Option("For a URL: 'Name: value', where ${VAR} is from the environment. Repeatable.", recorded=False),
    ] = None
    store: Annotated[
        str | Any,
        Option(
            "The examples that --app retrieves from, as FILE.py:NAME. Rows are added and removed.",
            recorded=False,
        ),
    ] = None
    store_column: Annotated[
        Mapping[str, str] | None,
        Option("The store's key for a field, as text=input. Repeatable.", recorded=False),
    ] = None
    refusal: Refusal = None
    concurrency: Concurrency = None
    max_rate: Annotated[float | None, Option("Most requests a second.", ge=0.001, recorded=False)] = None
    request_timeout: RequestTimeout = None
    ca_file: Annotated[Path | None, Option("For a URL: a private CA's certificates.", recorded=False)] = None

    @classmethod
    def accepts(cls, given: Mapping[str, Any]) -> bool:
        return "app" in given

    @classmethod
    def inherited(cls, last: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """What is sent comes from this command alone. How a reply is read carries over."""
        return {name: last[name] for name in ("reply", "refusal") if name in last}


def is_url(app: Any) -> bool:
    return isinstance(app, str) and ("://" in app or app.startswith("${"))


@declares(gives=["its own prompt"])
def source(options: AppOptions) -> Source:
    """Your own application (--app): a function or a URL that gets the query alone."""
    from icltools.models.app.application import Application
    from icltools.models.app.function import FunctionCaller
    from icltools.models.app.service import ServiceCaller
    from icltools.models.app.store import Store

    unusable = ["calibrate", "answers", "drop_demos"]
    if not is_url(options.app):
        unusable += ["body", "header", "ca_file", "http_method", "form"]
    for name in unusable:
        if getattr(options, name):
            raise UserError(f"{flag(name)} has no meaning for this --app; leave it out")
    if options.reply:
        compiled(options.reply)
    meter = options.keeper.meter
    caller: ServiceCaller | FunctionCaller
    if is_url(options.app):
        caller = ServiceCaller(
            options.app,
            options.body,
            options.header or (),
            options.request_timeout,
            options.ca_file,
            meter,
            options.http_method or "POST",
            options.form,
        )
        if caller.body is not None:
            options.note(body=stand_in(caller.body))
    else:
        caller = FunctionCaller(options.app, options.request_timeout, meter)
    concurrency = options.concurrency or (4 if is_url(options.app) else 1)
    if options.store_column and options.store is None:
        raise UserError("--store-column needs --store")
    store = None if options.store is None else Store(options.store, options.store_column or {})
    application = Application(
        caller, options.reply, options.refusal or (), concurrency, options.max_rate, meter, store
    )
    settings = {"model": caller.name, "app": True, "revision": caller.revision}
    return Source(lambda: application, settings, {"model": caller.name, "device": None, "training": None})
