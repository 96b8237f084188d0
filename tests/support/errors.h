// Asserting on Lockstep's typed errors.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "lockstep/error.h"

namespace lockstep {

// EXPECT_TRUE(raises(kind, "part of the message", [&] { ... }));
inline testing::AssertionResult raises(ErrorKind kind, std::string_view part,
                                       const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.kind() == kind && message.find(part) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "raised kind " << static_cast<int>(error.kind()) << ": " << message;
  }
  return testing::AssertionFailure() << "raised nothing";
}

}  // namespace lockstep
