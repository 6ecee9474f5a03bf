// What the programs that run a model share.
#pragma once

#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

static void require(bool holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "cannot %s\n", what);
  exit(2);
}

static struct llama_model* loadModel(const char* path, int gpuLayers) {
  static ggml_backend_dev_t none[] = {NULL};
  llama_backend_init();
  struct llama_model_params loading = llama_model_default_params();
  loading.n_gpu_layers = gpuLayers;
  if (gpuLayers == 0) loading.devices = none;  // or large batches would be offloaded
  struct llama_model* model = llama_model_load_from_file(path, loading);
  require(model, "load the model");
  return model;
}
