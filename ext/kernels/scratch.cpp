#include "kernels/scratch.h"

#include <memory>
#include <new>
#include <vector>

namespace mg {

namespace {

constexpr size_t kLargestKept = size_t{16} << 20;

struct Block {
  struct Free {
    void operator()(char* data) const { ::operator delete(data, std::align_val_t{kAlignment}); }
  };
  std::unique_ptr<char, Free> data;
  size_t bytes = 0;
};

// Scopes nest, so the n-th open one always gets the n-th block.
struct Stack {
  std::vector<Block> blocks;
  size_t depth = 0;
};
thread_local Stack this_threads_stack;

}  // namespace

char* Scratch::borrow(size_t bytes) {
  Stack& stack = this_threads_stack;
  if (stack.depth == stack.blocks.size()) stack.blocks.emplace_back();
  Block& block = stack.blocks[stack.depth];
  if (block.bytes < bytes) {
    block = {};
    block.data.reset(static_cast<char*>(::operator new(bytes, std::align_val_t{kAlignment})));
    block.bytes = bytes;
  }
  ++stack.depth;
  return block.data.get();
}

void Scratch::give_back() {
  Stack& stack = this_threads_stack;
  Block& block = stack.blocks[--stack.depth];
  if (block.bytes > kLargestKept) block = {};
}

}  // namespace mg
