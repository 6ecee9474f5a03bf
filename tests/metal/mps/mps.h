// What a test may ask of the imitation of PyTorch's MPS back end, in mps.mm.
#pragma once

#include <cstdint>

extern "C" {
int64_t mps_waits();  // how often PyTorch has waited for the GPU
int64_t mps_live_storages();
void mps_use_stream(int number);  // on this thread; 0 or 1
void mps_throw_once();            // from the next get_command_buffer()
}
