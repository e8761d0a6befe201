# The providers that need only a credential. The first ones are in the quickstart's order of preference.
# The comment on a row says where its URL was checked: in the source of LiteLLM 1.114.2 or of the
# genai crate 0.7.2. Prices are those that genai-prices has for the URL.
- name: anthropic
  baseUrl: https://api.anthropic.com # litellm
  api: anthropic-messages
  keyVariables: [ANTHROPIC_API_KEY]
  quickstartModel: claude-sonnet-4-6
- name: openai
  baseUrl: https://api.openai.com/v1 # litellm
  api: openai-responses
  maxTokensField: max_completion_tokens
  keyVariables: [OPENAI_API_KEY]
  quickstartModel: gpt-5.4
- name: google
  baseUrl: https://generativelanguage.googleapis.com/v1beta # genai
  api: google-generative-ai
  keyVariables: [GEMINI_API_KEY, GOOGLE_API_KEY]
  quickstartModel: gemini-3.8-flash
- name: openrouter
  baseUrl: https://openrouter.ai/api/v1 # litellm
  maxTokensField: max_completion_tokens
  cacheMarks: anthropic/
  keyVariables: [OPENROUTER_API_KEY]
  quickstartModel: anthropic/claude-sonnet-4.6
- name: opencode
  baseUrl: https://opencode.ai/zen/v1 # OpenCode Zen's table of endpoints
  resells:
  - {prefix: claude-, of: anthropic}
  - {prefix: gpt-, of: openai}
  - {prefix: gemini-, of: google}
  keyVariables: [OPENCODE_API_KEY]
  quickstartModel: claude-sonnet-4-6
- name: mistral
  baseUrl: https://api.mistral.ai/v1 # litellm
  refusesStreamOptions: true
  keyVariables: [MISTRAL_API_KEY]
  quickstartModel: mistral-medium-latest
- name: groq
  baseUrl: https://api.groq.com/openai/v1 # litellm
  maxTokensField: max_completion_tokens
  keyVariables: [GROQ_API_KEY]
  quickstartModel: openai/gpt-oss-120b
- {name: ai21, baseUrl: "https://api.ai21.com/studio/v1"} # litellm
- {name: aihubmix, baseUrl: "https://aihubmix.com/v1"} # litellm
- {name: aiml, baseUrl: "https://api.aimlapi.com/v1"} # litellm
- {name: baseten, baseUrl: "https://inference.baseten.co/v1"} # litellm
- {name: cerebras, baseUrl: "https://api.cerebras.ai/v1"} # litellm
- {name: chutes, baseUrl: "https://llm.chutes.ai/v1"} # litellm
- {name: crusoe, baseUrl: "https://api.inference.crusoecloud.com/v1"} # litellm
- {name: dashscope, baseUrl: "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"} # litellm
- {name: deepinfra, baseUrl: "https://api.deepinfra.com/v1/openai"} # litellm
- {name: deepseek, baseUrl: "https://api.deepseek.com/v1"} # litellm
- {name: featherless, baseUrl: "https://api.featherless.ai/v1"} # litellm
- {name: fireworks, baseUrl: "https://api.fireworks.ai/inference/v1"} # litellm
- {name: friendli, baseUrl: "https://api.friendli.ai/serverless/v1"} # litellm
- {name: huggingface, baseUrl: "https://router.huggingface.co/v1"} # litellm
- {name: hyperbolic, baseUrl: "https://api.hyperbolic.xyz/v1"} # litellm
- {name: inception, baseUrl: "https://api.inceptionlabs.ai/v1"} # litellm
- {name: meta, baseUrl: "https://api.meta.ai/v1"} # litellm
- {name: minimax, baseUrl: "https://api.minimax.io/v1"} # litellm
- {name: modelscope, baseUrl: "https://api-inference.modelscope.cn/v1"} # litellm
- {name: moonshot, baseUrl: "https://api.moonshot.ai/v1"} # litellm
- {name: nebius, baseUrl: "https://api.studio.nebius.ai/v1"} # litellm
- {name: novita, baseUrl: "https://api.novita.ai/v3/openai"} # litellm
- {name: nscale, baseUrl: "https://inference.api.nscale.com/v1"} # litellm
- {name: nvidia, baseUrl: "https://integrate.api.nvidia.com/v1"} # litellm
- {name: ovhcloud, baseUrl: "https://oai.endpoints.kepler.ai.cloud.ovh.net/v1"} # litellm
- {name: poe, baseUrl: "https://api.poe.com/v1"} # litellm
- {name: requesty, baseUrl: "https://router.requesty.ai/v1"} # genai
- {name: sambanova, baseUrl: "https://api.sambanova.ai/v1"} # litellm
- {name: scaleway, baseUrl: "https://api.scaleway.ai/v1"} # litellm
- {name: synthetic, baseUrl: "https://api.synthetic.new/openai/v1"} # litellm
- {name: together, baseUrl: "https://api.together.xyz/v1"} # genai
- {name: venice, baseUrl: "https://api.venice.ai/api/v1"} # litellm
- {name: vercel, baseUrl: "https://ai-gateway.vercel.sh/v1"} # litellm
- {name: volcengine, baseUrl: "https://ark.cn-beijing.volces.com/api/v3"} # litellm
- {name: wandb, baseUrl: "https://api.inference.wandb.ai/v1"} # litellm
- {name: xai, baseUrl: "https://api.x.ai/v1"} # litellm
- {name: xiaomi, baseUrl: "https://api.xiaomimimo.com/v1"} # litellm
- {name: zai, baseUrl: "https://api.z.ai/api/paas/v4"} # litellm
- {name: zhipuai, baseUrl: "https://open.bigmodel.cn/api/paas/v4"} # genai
