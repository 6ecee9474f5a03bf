// logits MODEL GPU_LAYERS OUTPUT SINGLES TEXT [THREADS]
//
// Writes the text's tokens and their logits, by llama.cpp's public interface. The last SINGLES
// tokens go one at a time, as when it writes, and the others in one batch, as a prompt does. For a
// model with no vocabulary, the text's bytes are the tokens. It prints when each batch ran.
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loading.h"

enum { kMostTokens = 512 };

// As llama.cpp's own programs do. Without one, each batch would start and end its threads.
static void keepThreads(struct llama_context* context, int threads) {
  ggml_threadpool_t (*make)(struct ggml_threadpool_params*) =
      ggml_backend_reg_get_proc_address(ggml_backend_reg_by_name("CPU"), "ggml_threadpool_new");
  struct ggml_threadpool_params how = ggml_threadpool_params_default(threads);
  ggml_threadpool_t pool = make ? make(&how) : NULL;
  require(pool, "start threads");
  llama_attach_threadpool(context, pool, NULL);
}

int main(int count, char** arguments) {
  require(count == 6 || count == 7, "read the arguments");
  ggml_time_init();
  const int64_t began = ggml_time_us();
  struct llama_model* model = loadModel(arguments[1], atoi(arguments[2]));
  const struct llama_vocab* vocabulary = llama_model_get_vocab(model);

  llama_token tokens[kMostTokens];
  const char* text = arguments[5];
  int length = (int)strnlen(text, kMostTokens);
  if (llama_vocab_type(vocabulary) == LLAMA_VOCAB_TYPE_NONE) {
    for (int i = 0; i < length; ++i) tokens[i] = (unsigned char)text[i];
  } else {
    length = llama_tokenize(vocabulary, text, (int)strlen(text), tokens, kMostTokens, true, false);
  }
  const int prompt = length - atoi(arguments[4]);
  require(prompt > 0, "tokenise the text");

  struct llama_context_params running = llama_context_default_params();
  running.n_ctx = running.n_batch = kMostTokens;
  running.n_threads = running.n_threads_batch = count == 7 ? atoi(arguments[6]) : 1;
  struct llama_context* context = llama_init_from_model(model, running);
  FILE* output = fopen(arguments[3], "wb");
  require(context && output, "start");
  keepThreads(context, running.n_threads);
  fwrite(&length, sizeof length, 1, output);
  fwrite(tokens, sizeof *tokens, length, output);

  struct llama_batch batch = llama_batch_init(kMostTokens, 0, 1);
  for (int start = 0; start < length; start += batch.n_tokens) {
    batch.n_tokens = start == 0 ? prompt : 1;
    for (int i = 0; i < batch.n_tokens; ++i) {
      batch.token[i] = tokens[start + i];
      batch.pos[i] = start + i;
      batch.n_seq_id[i] = 1;
      batch.seq_id[i][0] = 0;
      batch.logits[i] = true;
    }
    const int64_t before = ggml_time_us();
    require(llama_decode(context, batch) == 0, "decode");
    const float* logits = llama_get_logits(context);  // which waits for them
    const int64_t after = ggml_time_us();
    printf("%d tokens from %lld to %lld us\n", batch.n_tokens, (long long)(before - began),
           (long long)(after - began));
    const size_t values = (size_t)batch.n_tokens * llama_vocab_n_tokens(vocabulary);
    fwrite(logits, sizeof(float), values, output);
  }
  llama_batch_free(batch);
  llama_free(context);
  llama_model_free(model);
  return fclose(output) == 0 ? 0 : 2;
}
