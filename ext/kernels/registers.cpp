#include "kernels/registers.h"

#include <algorithm>
#include <cstring>

#include "kernels/scratch.h"

namespace mg {

namespace {

union Register {
  float narrow;
  double wide;
};

// memcpy of a size that is known only at run time would be a call.
void move_item(void* to, const void* from, uint32_t bytes) {
  if (bytes == 8) return void(std::memcpy(to, from, 8));
  if (bytes == 4) return void(std::memcpy(to, from, 4));
  std::memcpy(to, from, bytes);
}

}  // namespace

void RegisterMachine::load(uint32_t to, DType dtype) {
  loads_.push_back({to, uint32_t(item_size(dtype))});
  registers_ = std::max(registers_, to + 1);
}

void RegisterMachine::apply(const Kernel& elementwise, DType dtype, std::span<const uint32_t> operands, uint32_t to) {
  constexpr Function inlined[] = {Function::Add, Function::Sub, Function::Mul, Function::Div, Function::Neg};
  const auto found = std::find(std::begin(inlined), std::end(inlined), elementwise.meaning.function);
  if (found != std::end(inlined) && dtype >= DType::Float32) {
    const auto code = Code((dtype == DType::Float32 ? Add32 : Add64) + (found - inlined));
    operations_.push_back({code, to, operands.front(), operands.back()});
  } else {
    operations_.push_back({Call, to, uint32_t(calls_.size()), 0});
    std::copy(operands.begin(), operands.end(), calls_.emplace_back(Callee{&elementwise, {}}).operands);
  }
  registers_ = std::max(registers_, to + 1);
  cost += 4;
}

void RegisterMachine::store(uint32_t from, const Layout& layout) {
  stores_.push_back({from, uint32_t(layout.bytes())});
  outputs.push_back(layout);
}

void RegisterMachine::run(const void* const* in, void* const* out) const {
  const Scratch file(registers_ * sizeof(Register));
  Register* const r = file.data<Register>();
  for (const Transfer& load : loads_) move_item(r + load.place, *in++, load.bytes);
  for (const auto& [code, to, a, b] : operations_) {
    // clang-format off
    switch (code) {
      case Add32: r[to].narrow = r[a].narrow + r[b].narrow; break;
      case Sub32: r[to].narrow = r[a].narrow - r[b].narrow; break;
      case Mul32: r[to].narrow = r[a].narrow * r[b].narrow; break;
      case Div32: r[to].narrow = r[a].narrow / r[b].narrow; break;
      case Neg32: r[to].narrow = -r[a].narrow; break;
      case Add64: r[to].wide = r[a].wide + r[b].wide; break;
      case Sub64: r[to].wide = r[a].wide - r[b].wide; break;
      case Mul64: r[to].wide = r[a].wide * r[b].wide; break;
      case Div64: r[to].wide = r[a].wide / r[b].wide; break;
      case Neg64: r[to].wide = -r[a].wide; break;
      // clang-format on
      case Call: {
        const auto& [kernel, operands] = calls_[a];
        const void* const arguments[] = {r + operands[0], r + operands[1], r + operands[2]};
        void* const result = r + to;
        kernel->run(arguments, &result);
      }
    }
  }
  for (const Transfer& store : stores_) move_item(*out++, r + store.place, store.bytes);
}

}  // namespace mg
