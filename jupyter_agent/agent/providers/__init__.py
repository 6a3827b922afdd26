"""One module for each wire format. No vendor's SDK is imported until a model is asked."""

from jupyter_agent.agent.model import Model
from jupyter_agent.agent.providers.anthropic import AnthropicModel
from jupyter_agent.project.settings import Settings


def model_for(settings: Settings) -> Model:
    return AnthropicModel(settings)
