#include "base/platform/windows/ownership.h"

#include <aclapi.h>

#include <array>
#include <cstddef>

namespace lockstep {
namespace {

// One of the identities in the process's token.
class TokenIdentity {
 public:
  explicit TokenIdentity(TOKEN_INFORMATION_CLASS which) {
    HANDLE token = nullptr;
    DWORD size = 0;
    const bool is_open = ::OpenProcessToken(::GetCurrentProcess(), TOKEN_QUERY, &token) != 0;
    const OwnedHandle owner(token);
    if (!is_open || !::GetTokenInformation(token, which, record_.data(), record_.size(), &size))
      fail_win32(::GetLastError(), "identify", "this process's user");
  }

  // Both TOKEN_USER and TOKEN_OWNER begin with it.
  [[nodiscard]] PSID sid() const { return *reinterpret_cast<const PSID*>(record_.data()); }

 private:
  alignas(TOKEN_USER) std::array<std::byte, sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE> record_{};
};

PSID own_user() {
  static const TokenIdentity user(TokenUser);
  return user.sid();
}

struct OwnerOnly {
  OwnerOnly() {
    auto* list = reinterpret_cast<ACL*>(entries.data());
    ::InitializeAcl(list, entries.size(), ACL_REVISION);
    ::AddAccessAllowedAceEx(list, ACL_REVISION, OBJECT_INHERIT_ACE | CONTAINER_INHERIT_ACE,
                            FILE_ALL_ACCESS, own_user());
    ::InitializeSecurityDescriptor(&descriptor, SECURITY_DESCRIPTOR_REVISION);
    ::SetSecurityDescriptorDacl(&descriptor, TRUE, list, FALSE);
    // Otherwise the folder's own readers would be added.
    ::SetSecurityDescriptorControl(&descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED);
  }

  alignas(DWORD) std::array<std::byte, sizeof(ACL) + sizeof(ACCESS_ALLOWED_ACE) +
                                           SECURITY_MAX_SID_SIZE> entries{};
  SECURITY_DESCRIPTOR descriptor{};
  SECURITY_ATTRIBUTES attributes = {sizeof(SECURITY_ATTRIBUTES), &descriptor, FALSE};
};

}  // namespace

SECURITY_ATTRIBUTES* owner_only() {
  static OwnerOnly rule;
  return &rule.attributes;
}

// An administrator's new files belong to the group of administrators, and on a disk that has no
// owners, such as a FAT one, every file belongs to everyone.
bool is_own_file(HANDLE file) {
  static const TokenIdentity owner_of_new_files(TokenOwner);
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  const DWORD error = ::GetSecurityInfo(file, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner,
                                        nullptr, nullptr, nullptr, &descriptor);
  if (error != ERROR_SUCCESS) return error == ERROR_NOT_SUPPORTED;
  const std::unique_ptr<void, decltype(&::LocalFree)> allocation(descriptor, ::LocalFree);
  return owner == nullptr || ::EqualSid(owner, own_user()) ||
         ::EqualSid(owner, owner_of_new_files.sid()) || ::IsWellKnownSid(owner, WinWorldSid);
}

}  // namespace lockstep
