// A kernel that runs a stretch of scalar ops on a file of registers, at a nanosecond or two for each.
#pragma once

#include "kernels/kernel.h"

namespace mg {

class RegisterMachine final : public Kernel {
 public:
  // Inputs and outputs are the kernel's, in the order of the calls. Inputs are all loaded before the first op.
  void load(uint32_t to, DType dtype);
  void apply(const Kernel& elementwise, DType operand_dtype, std::span<const uint32_t> operands, uint32_t to);
  void store(uint32_t from, const Layout& layout);

  void run(const void* const* in, void* const* out) const override;

 private:
  enum Code : uint8_t { Call, Add32, Sub32, Mul32, Div32, Neg32, Add64, Sub64, Mul64, Div64, Neg64 };
  struct Operation {
    Code code;
    uint32_t to, a, b;  // a call keeps its place in `calls_` in `a`
  };
  struct Callee {
    const Kernel* kernel;
    uint32_t operands[3];
  };
  struct Transfer {
    uint32_t place, bytes;
  };

  std::vector<Operation> operations_;
  std::vector<Callee> calls_;
  std::vector<Transfer> loads_, stores_;
  uint32_t registers_ = 0;
};

}  // namespace mg
