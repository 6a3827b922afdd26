"""One module for each wire format. No vendor's SDK is imported until a model is asked."""

from jupyter_agent.agent.providers.anthropic import AnthropicModel
from jupyter_agent.agent.providers.base import Model
from jupyter_agent.agent.providers.chat import ChatModel
from jupyter_agent.agent.providers.responses import ResponsesModel
from jupyter_agent.project.settings import Settings


def model_for(settings: Settings) -> Model:
    match settings.provider:
        case "anthropic" | "bedrock" | "vertex" | "foundry":
            return AnthropicModel(settings)
        case "openai" | "azure":
            return ResponsesModel(settings)
        case "gemini" | "ollama" | "openai-compatible":
            return ChatModel(settings)
