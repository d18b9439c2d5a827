"""The models that one invocation uses. Nothing is imported or opened until one is asked."""

import pkgutil
from typing import Self

from goldgate.config.environment import Environment
from goldgate.config.extras import install_command
from goldgate.llm import names, preloading
from goldgate.llm.endpoint import Endpoint
from goldgate.llm.faults import NotConnected, Refused
from goldgate.llm.ledger import Ledger
from goldgate.llm.messages import ModelClient, Reply, Request
from goldgate.llm.providers import Provider
from goldgate.records.outcomes import Stage


class Models:
    def __init__(
        self, ledger: Ledger, environment: Environment, concurrency: int | None = None
    ) -> None:
        self.environment = environment
        self.ledger, self._concurrency = ledger, concurrency
        self._clients: dict[Provider, ModelClient] = {}
        self._endpoints: dict[str, Endpoint] = {}
        self._refusals: dict[Provider, str] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.close()
        for client in self._clients.values():
            await client.close()

    def warm(self, *models: str) -> None:
        """Start importing the SDKs that these models need, and return at once."""
        for model in models:
            preloading.start_loading(names.split(model)[0].module)

    def key_for(self, model: str) -> str:
        """The key that its service is given. Empty if there is none, as with a cloud's login."""
        return self.environment.get(names.split(model)[0].key) or ""

    async def send(self, model: str, request: Request, limit: float, stage: Stage) -> Reply:
        """`Endpoint.send`, to whichever provider the model's name says."""
        return await (await self.endpoint(model)).send(request, limit, stage)

    async def endpoint(self, model: str) -> Endpoint:
        """Raises Refused if there are no credentials for the model's service."""
        provider = names.split(model)[0]
        await preloading.loaded(provider.module)
        if model not in self._endpoints:
            client = self._client(provider)
            self._endpoints[model] = Endpoint(model, client, self.ledger, self._concurrency)
        return self._endpoints[model]

    def _client(self, provider: Provider) -> ModelClient:
        if provider not in self._clients and provider not in self._refusals:
            try:
                self._clients[provider] = self._connect(provider)
            except Refused as error:  # kept, since each try at connecting is slow
                self._refusals[provider] = str(error)
        if provider in self._refusals:
            raise NotConnected(self._refusals[provider])
        return self._clients[provider]

    def _connect(self, provider: Provider) -> ModelClient:
        try:
            connect = pkgutil.resolve_name(provider.connect)
        except ImportError:
            if not provider.extra:
                raise
            raise Refused(
                f"A model on {provider.service} needs an extra; "
                f"run `{install_command(provider.extra)}`"
            ) from None
        client: ModelClient = connect(provider, self.environment)
        return client
