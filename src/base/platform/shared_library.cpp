#include "base/platform/shared_library.h"

#ifdef __linux__

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

namespace lockstep {
namespace {

// The loader has no name for the program itself.
std::filesystem::path folder_of_this_code() {
  Dl_info info{};
  link_map* object = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&folder_of_this_code), &info, reinterpret_cast<void**>(&object),
            RTLD_DL_LINKMAP);
  const bool is_library = object != nullptr && object->l_name[0] != '\0';
  std::error_code ignored;
  return std::filesystem::canonical(is_library ? object->l_name : "/proc/self/exe", ignored)
      .parent_path();
}

}  // namespace

void* find_module_function(const std::string& module, const char* function, std::string& problem) {
  const std::string name = "lib" + module + ".so";
  const std::filesystem::path folder = folder_of_this_code();
  for (const std::filesystem::path& path : {folder / name, folder / "lockstep" / name,
                                            folder / ".." / LOCKSTEP_LIBDIR / "lockstep" / name}) {
    if (std::error_code ignored; folder.empty() || !std::filesystem::exists(path, ignored))
      continue;
    void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* found = library != nullptr ? ::dlsym(library, function) : nullptr;
    if (found == nullptr) problem = ::dlerror();
    return found;
  }
  problem = "there is no " + (folder / name).string();
  return nullptr;
}

}  // namespace lockstep

#else

void* lockstep::find_module_function(const std::string& /*module*/, const char* /*function*/,
                                     std::string& problem) {
  problem = "it is built only for Linux";
  return nullptr;
}

#endif
