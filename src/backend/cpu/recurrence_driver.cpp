#include "backend/cpu/recurrence_driver.h"

#include <algorithm>

#include "backend/cpu/row_tasks.h"
#include "base/error.h"
#include "numerics/maths.h"

namespace lockstep {
namespace {

// Turns each head's inputs into its decay, in `steps`, and its rate.
void prepare_gates(const Recurrence& recurrence, float* steps, float* rates) {
  for (size_t head = 0; head < recurrence.value_heads; ++head) {
    const float step = std::clamp(maths::softplus(steps[head] + recurrence.step_bias[head]),
                                  recurrence.least_step, recurrence.largest_step);
    steps[head] = maths::exp(recurrence.decay_rate[head] * step);
    rates[head] = recurrence.by_delta_rule ? maths::sigmoid(rates[head]) : step;
  }
}

// Carries one strip of one head through all of a span's tokens. `spare` has room for a strip.
void run_strip(const KernelTable& kernels, const op::Recur& inputs, const SpanView& span,
               size_t head, size_t strip, float* spare) {
  const Recurrence& recurrence = inputs.recurrence;
  const size_t key_column = recurrence.key_head(head) * recurrence.key_width;
  const size_t column = head * recurrence.value_width + strip * kStripValues;
  const size_t width = std::min(kStripValues, recurrence.value_width - strip * kStripValues);
  const size_t strip_floats = recurrence.strip_floats();
  float* state = span.recurrent + recurrence.state_offset +
                 (head * recurrence.strips() + strip) * strip_floats;

  RecurrenceStep steps[kFlushInterval];
  alignas(64) float values[kFlushInterval][kStripValues];
  for (size_t done = 0; done < span.rows;) {
    const size_t phase = (span.start.index + done) % kFlushInterval;
    if (done == span.certain_rows()) {
      std::copy_n(state, strip_floats, spare);
      state = spare;
    }
    const size_t end = done < span.certain_rows() ? span.certain_rows() : span.rows;
    const size_t count = std::min(end - done, kFlushInterval - phase);
    const size_t first = span.first_row + done;
    for (size_t t = 0; t < count; ++t) {
      const size_t row = first + t;
      steps[t] = {inputs.keys[row] + key_column, inputs.queries[row] + key_column,
                  inputs.steps[row][head], inputs.rates[row][head]};
      std::fill(std::copy_n(inputs.values[row] + column, width, values[t]), std::end(values[t]),
                0.0f);
    }
    if (phase == 0) kernels.flush_tiny_state(state, strip_floats);
    kernels.recur(state, recurrence.key_width, steps, count, recurrence.by_delta_rule, values[0]);
    for (size_t t = 0; t < count; ++t) {
      float* output = inputs.values[first + t] + column;
      if (recurrence.skip == nullptr) {
        std::copy_n(values[t], width, output);
      } else {
        kernels.scale(output, recurrence.skip[head], width);
        kernels.add(output, values[t], width);
      }
    }
    done += count;
  }
}

// Item i of the inputs in a convolution's state, followed by the span's own.
float* history(const Convolution& convolution, const SpanView& span, Rows input, size_t i) {
  const size_t kept = convolution.kept();
  return i < kept ? span.recurrent + convolution.state_offset + i * input.width
                  : input[span.first_row + i - kept];
}

}  // namespace

void run_convolution(const KernelTable& kernels, ThreadPool& pool, const op::Convolve& op) {
  const Convolution& convolution = op.convolution;
  LOCKSTEP_CHECK(convolution.taps >= 1 && convolution.taps <= kMaxTaps);
  const size_t channels = op.input.width;
  for_each_row(pool, op.output.width > 0 ? op.input.count : 0, [&](size_t row, size_t /*thread*/) {
    const SpanView& span = span_of_row(op.spans, row);
    const float* taps[kMaxTaps];
    for (size_t tap = 0; tap < convolution.taps; ++tap)
      taps[tap] =
          history(convolution, span, op.input, row - span.first_row + tap * convolution.dilation);
    kernels.convolve(taps, convolution.weights, convolution.taps, channels, op.output[row]);
    if (convolution.bias != nullptr) kernels.add(op.output[row], convolution.bias, channels);
    kernels.activate(convolution.activation, op.output[row], channels);
  });
  for (const SpanView& span : op.spans) {
    for (size_t i = 0; span.certain_rows() > 0 && i < convolution.kept(); ++i) {
      std::copy_n(history(convolution, span, op.input, span.certain_rows() + i), channels,
                  history(convolution, span, op.input, i));
    }
  }
}

void run_recurrence(const KernelTable& kernels, ThreadPool& pool, const op::Recur& op,
                    std::span<Memory> spare_strips) {
  const Recurrence& recurrence = op.recurrence;
  for_each_row(pool, op.steps.count, [&](size_t row, size_t /*thread*/) {
    prepare_gates(recurrence, op.steps[row], op.rates[row]);
  });
  const size_t strip_bytes = recurrence.strip_floats() * sizeof(float);
  for (Memory& spare : spare_strips) {
    if (spare.size() < strip_bytes) spare = Memory(strip_bytes);
  }
  const size_t strips = recurrence.strips();
  const size_t spans = op.spans.size();
  pool.run(recurrence.value_heads * spans * strips, [&](size_t task, size_t thread) {
    run_strip(kernels, op, op.spans[task / strips % spans], task / strips / spans, task % strips,
              spare_strips[thread].data<float>());
  });
}

}  // namespace lockstep
