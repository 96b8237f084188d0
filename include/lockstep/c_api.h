/* Running a model from C, or from any language that can call C.
 *
 * Several threads may use one model, but only one at a time a generation. Text is UTF-8. Settings
 * are a list of names and values that ends with NULL, as in {"quant", "q8_0", NULL}, or else NULL.
 */
#ifndef LOCKSTEP_C_API_H
#define LOCKSTEP_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The same numbers as the command's exit codes. */
typedef enum lockstep_status {
  LOCKSTEP_OK = 0,
  LOCKSTEP_INTERNAL = 1,
  LOCKSTEP_INVALID_ARGUMENT = 2,
  LOCKSTEP_NOT_FOUND = 3,
  LOCKSTEP_CORRUPT = 4,
  LOCKSTEP_UNSUPPORTED = 5,
  LOCKSTEP_LIMIT = 6,
  LOCKSTEP_ACCESS_DENIED = 7,
  LOCKSTEP_NETWORK = 8,
  LOCKSTEP_SYSTEM = 9,
  LOCKSTEP_NUMERIC = 10
} lockstep_status;

/* The message of this thread's last failure, until its next one. */
const char* lockstep_last_error(void);

typedef struct lockstep_model lockstep_model;

/* `name` is a GGUF file, a checkpoint's folder or a hub id. Settings are the engine flags. */
lockstep_status lockstep_open(const char* name, const char* const* settings,
                              lockstep_model** model);
/* The warnings that opening gave, a line each, or "". The model owns the text. */
const char* lockstep_notices(const lockstep_model* model);
/* Cancels what is running. Like each function that frees something, it accepts NULL. */
void lockstep_close(lockstep_model* model);
size_t lockstep_vocabulary(const lockstep_model* model);

typedef struct lockstep_tokens {
  int32_t* ids;
  size_t count;
} lockstep_tokens;

/* Adds no special token. */
lockstep_status lockstep_tokenize(const lockstep_model* model, const char* text,
                                  lockstep_tokens* tokens);
/* Adds a start token if the model expects one. */
lockstep_status lockstep_text_prompt(const lockstep_model* model, const char* text,
                                     lockstep_tokens* tokens);
/* From a JSON list such as [{"role": "user", "content": "Hi"}]. Tokens cannot hold a picture,
 * so messages that have one are for lockstep_chat(). */
lockstep_status lockstep_chat_prompt(const lockstep_model* model, const char* messages,
                                     lockstep_tokens* tokens);
/* For the tokens that those three have made. */
void lockstep_free_tokens(lockstep_tokens* tokens);

/* Writes tokens.count - 1 values: the logprob of each token after the first. */
lockstep_status lockstep_score(lockstep_model* model, lockstep_tokens tokens, float* logprobs);
/* Writes the logits of the last `rows` tokens, lockstep_vocabulary() values for each. */
lockstep_status lockstep_logits(lockstep_model* model, lockstep_tokens tokens, size_t rows,
                                float* logits);

typedef struct lockstep_generation lockstep_generation;

/* What has happened since the last update. It is valid until the generation is next used. */
typedef struct lockstep_update {
  const char* text; /* whole characters, and then a NUL */
  size_t text_bytes;
  const int32_t* tokens;
  size_t token_count;
  const float* logprobs;     /* of those tokens, with the setting "logprobs"; otherwise NULL */
  const char* finish_reason; /* NULL until the end, which comes with no text and no tokens */
  uint64_t seed;             /* at the end */
  size_t cached_tokens;      /* at the end */
} lockstep_update;

/* Queues a request. Settings are the sampling flags, "logprobs", "cache-salt", "receipt" and
 * "continues-prompt", which keeps a space at the start of the text and suits a prompt that is not a
 * chat. */
lockstep_status lockstep_generate(lockstep_model* model, lockstep_tokens prompt,
                                  const char* const* settings, lockstep_generation** generation);
/* The same for a JSON list of messages, whose contents may have parts such as
 * {"type": "image_url", "image_url": {"url": "data:image/png;base64,..."}}. */
lockstep_status lockstep_chat(lockstep_model* model, const char* messages,
                              const char* const* settings, lockstep_generation** generation);
/* Waits for news: for at most `milliseconds` unless that is negative, so there may be none. */
lockstep_status lockstep_next(lockstep_generation* generation, int milliseconds,
                              lockstep_update* update);
/* Cancels it if it is still running. */
void lockstep_free_generation(lockstep_generation* generation);

/* Waits for the end of a generation with the setting "receipt", and gives its record as JSON. The
 * generation owns the text. */
lockstep_status lockstep_receipt(lockstep_generation* generation, const char** json);

typedef struct lockstep_verdict {
  int has_passed;
  const char* name;    /* "passed", or what is wrong, such as "other_token" */
  const char* message; /* valid until this thread's next lockstep_verify() */
  ptrdiff_t position;  /* of the first token of the answer that is wrong, or -1 */
} lockstep_verdict;

/* Checks a receipt. The model must have been opened with the receipt's "settings". */
lockstep_status lockstep_verify(lockstep_model* model, const char* json, lockstep_verdict* verdict);

/* An embedding model or a reranker. Several threads may use one. */
typedef struct lockstep_encoder lockstep_encoder;

/* As lockstep_open(), lockstep_notices() and lockstep_close(). */
lockstep_status lockstep_open_encoder(const char* name, const char* const* settings,
                                      lockstep_encoder** encoder);
const char* lockstep_encoder_notices(const lockstep_encoder* encoder);
void lockstep_close_encoder(lockstep_encoder* encoder);
/* How many values a vector has, unless the setting "dimensions" keeps fewer. */
size_t lockstep_dimensions(const lockstep_encoder* encoder);

/* Writes one vector for each text. Settings are "prompt", "prompt-name", "truncate", "dimensions"
 * and "normalize". */
lockstep_status lockstep_embed(lockstep_encoder* encoder, const char* const* texts, size_t count,
                               const char* const* settings, float* vectors);
/* Writes one score for each document, in their order. Settings are the first three of those. */
lockstep_status lockstep_rerank(lockstep_encoder* encoder, const char* query,
                                const char* const* documents, size_t count,
                                const char* const* settings, float* scores);

#ifdef __cplusplus
}
#endif

#endif
