// quantise MODEL OUTPUT
//
// Writes the model in Q4_0, with the exceptions for single tensors that llama-quantize makes.
#include <llama.h>

int main(int count, char** arguments) {
  if (count != 3) return 2;
  llama_backend_init();
  struct llama_model_quantize_params how = llama_model_quantize_default_params();
  how.ftype = LLAMA_FTYPE_MOSTLY_Q4_0;
  how.allow_requantize = true;
  return llama_model_quantize(arguments[1], arguments[2], &how) == 0 ? 0 : 2;
}
