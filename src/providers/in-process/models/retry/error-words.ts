// Most APIs give the kind of an error only in words. These are the words.

function anyOf(...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map(({ source }) => source).join('|'), 'i')
}

export const TOO_LONG = anyOf(
  /(prompt|input) (is )?too long|exceed context limit|context_window_exceeded/, // Anthropic, Bedrock, Ollama
  /context[_ ]length[_ ]exceeded|exceeds the context window|string_above_max_length/, // OpenAI
  /input token count.{0,40} exceeds the maximum/, // Google
  /maximum (context|prompt|model) length/, // DeepSeek, OpenRouter, vLLM, Mistral, xAI
  /exceeds the available context size|(greater than|exceeds) the context length/, // llama.cpp, LM Studio, Ollama
  /reduce the length of the messages|exceeded model token limit|context window exceeds limit/, // Groq, Kimi, MiniMax
  /longer than the model.{1,6}s context length|tokens \+ `max_new_tokens` must be/, // Together
  /range of input length should be/, // DashScope
  /prompt token count of \d+ exceeds the limit|model_max_prompt_tokens_exceeded/, // Copilot
  /exceeds the maximum allowed input length/, // Poolside
)

/** llama.cpp's slots share one context, so this may be the fault of the other requests in flight. */
export const CROWDED = /context size has been exceeded/i

/** OpenAI's and Groq's error for a single request that exceeds the account's tokens per minute. Waiting does not help. */
export const EXCEEDS_TOKENS_PER_MINUTE = /request too large for/i

/** The API no longer accepts the signed or encrypted reasoning that we sent back. */
export const STALE_REASONING = anyOf(
  /bound to a different conversation|invalid `?signature`? in `?thinking/, // Anthropic binds it to the messages before it
  /thinking`? blocks.{0,60} cannot be modified/, // Anthropic
  /invalid_encrypted_content/, // OpenAI binds it to an account
  /corrupted thought signature|thought signature is not valid/, // Google
)

/** Only a request that holds an image or a PDF is judged by these. */
export const ABOUT_FILES = /image|\bpdf|document(?!ation)|multi-?modal|media.?type|mime.?type|file.?data|inline.?data/i

export const DECLINED = anyOf(
  /blocked by content filtering policy/, // Anthropic
  /violating our usage policy|content management policy/, // OpenAI, Azure
  /content exists risk|your input was flagged/, // DeepSeek, OpenRouter
)

/** These come with 400, 403 or 429, and not with 402. */
export const NO_CREDIT = anyOf(
  /credit balance is too low|reached your .{0,20}API usage limits/, // Anthropic
  /insufficient_quota|(budget|key) limit exceeded/, // OpenAI, OpenRouter
  /budget has been exceeded|insufficient balance|(spend|spending) (limit|cap)/, // LiteLLM, Z.ai, xAI, Google
)

/** Google suggests a wait of seconds even when the daily quota is spent. */
export const DAILY_QUOTA = /"quotaId": ?"\w*PerDay|free-models-per-day/

/** A server could not make a call of what the model wrote. The next try may be written better. */
export const MALFORMED_CALL = anyOf(
  /MALFORMED_FUNCTION_CALL|UNEXPECTED_TOOL_CALL/, // Google
  /error parsing tool call|failed to parse (tool call|input at pos)|tool_use_failed/, // Ollama, llama.cpp, Groq
)

/** Local servers answer these with 500, although no wait mends them. */
export const CANNOT_RUN = /requires more system memory|unable to load model|jinja|does not support tools/i

/** OpenRouter, DeepSeek, LiteLLM and Copilot answer a wrong model id with 400. */
export const UNKNOWN_MODEL = /not a valid model|model not exist|invalid model|model_not_(found|supported)/i
