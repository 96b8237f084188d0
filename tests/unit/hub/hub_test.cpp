// Hub ids, the hub's answers and the choice of files. test_hub.py covers transfers.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "formats/gguf_roles.h"
#include "formats/hub/address.h"
#include "formats/hub/download.h"
#include "formats/hub/file_choice.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep::hub {
namespace {

using Names = std::vector<std::string>;

Listing listing_of(const Names& paths) {
  Listing listing;
  for (const std::string& path : paths) listing.push_back({path, 1});
  return listing;
}

std::string paths_of(const Listing& listing) {
  std::string paths;
  for (const RemoteFile& file : listing) paths += (paths.empty() ? "" : " ") + file.path;
  return paths;
}

FileChoice choose(std::string_view model, const Names& paths, HubFiles wanted = HubFiles::kAll) {
  return choose_files(parse_model_id(model), listing_of(paths), wanted);
}

std::string tree_page(const std::string& path, const std::string& size = "3") {
  return R"([{"type": "directory", "path": "onnx"}, {"type": "file", "path": ")" + path +
         R"(", "size": )" + size + R"(, "oid": ")" + std::string(kSha1Digits, 'a') + "\"}]";
}

TEST(HubId, TakesARevisionAndATagInEitherOrder) {
  for (const char* model : {"a/b-1.5@refs/pr/2:Q8_0", "a/b-1.5:Q8_0@refs/pr/2"}) {
    const ModelId id = parse_model_id(model);
    EXPECT_EQ(id.repository + " " + id.revision + " " + id.gguf_tag, "a/b-1.5 refs/pr/2 Q8_0");
  }
  EXPECT_EQ(parse_model_id("a/b").revision, "main");
}

TEST(HubId, RefusesWhatCouldLeaveOrConfuseTheCache) {
  for (const char* model : {"", "gpt2", "a/", "a/..", "a--b/c", "a-/b", "a/b c", "a/b?x", "a/b@",
                            "a/b:", "a/b@../x", "a/b@/x", "a/b@x@y", "a/b:x:y"}) {
    EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "", [&] { parse_model_id(model); })) << model;
  }
}

TEST(HubId, AMissingPathIsNotTakenForAnId) {
  for (const char* model :
       {"./no/such", "/no/such", "~/no", "no/such.GGUF", "no/such/", "n/o/t", "no-such"}) {
    EXPECT_TRUE(raises(ErrorKind::kNotFound, "does not exist", [&] { resolve_model(model, {}); }));
  }
  EXPECT_FALSE(looks_like_path("a/b:folder/file.gguf"));
  EXPECT_FALSE(looks_like_path("a/b@refs/pr/2"));
}

TEST(HubAddress, GivesTheRepositoryRevisionFileAndFolder) {
  const auto parts = [](const std::string& address) {
    EXPECT_TRUE(is_address(address)) << address;
    const ModelId id = parse_address(address, "http://mirror.test/hub");
    return id.repository + " " + id.revision + " " + id.gguf_tag + " " + id.folder;
  };
  for (const char* address :
       {"hf.co/a/b", "HTTPS://HuggingFace.co/a/b/", "http://www.huggingface.co/a/b.git",
        "https://hf.co/a/b?library=x#use", "hf.co/a/b/tree/main", "http://mirror.test/hub/a/b",
        "hf.co/a/b/blob/main/config.json"}) {
    EXPECT_EQ(parts(address), "a/b main  ") << address;
  }
  EXPECT_EQ(parts("hf.co/a/b:UD-Q4_K_XL"), "a/b main UD-Q4_K_XL ");
  EXPECT_EQ(parts("https://hf.co/a/b@refs/pr/2:x/m.gguf"), "a/b refs/pr/2 x/m.gguf ");
  EXPECT_EQ(parts("hf.co/a/b/tree/refs%2Fpr%2F2/Q8_0/"), "a/b refs/pr/2  Q8_0");
  EXPECT_EQ(parts("hf.co/a/b/resolve/refs/pr/2/x/m%401.gguf?download=true"),
            "a/b refs/pr/2 x/m@1.gguf ");
  if (is_plain_file_name("m:1.gguf")) {  // which it is not on Windows
    EXPECT_EQ(parts("hf.co/a/b/resolve/refs/pr/2/x/m%3A1.gguf?download=true"),
              "a/b refs/pr/2 x/m:1.gguf ");
  }
  EXPECT_EQ(parts("hf.co/a/b/blob/v2/original/model.safetensors"), "a/b v2  original");
  EXPECT_EQ(parts("hf.co/a/b?x=1&show_file_info=x%2Fm.gguf"), "a/b main x/m.gguf ");
}

TEST(HubAddress, RefusesOtherSitesOtherPagesAndEscapes) {
  for (const char* address :
       {"https://", "https://hf.co/", "https://hf.co/gpt2", "https://other.test/a/b",
        "https://hf.co.other.test/a/b", "https://hf.co@other.test/a/b", "https://hf.co:81/a/b",
        "hf.co/datasets/a/b", "hf.co/a/b/discussions/1", "hf.co/a/b/tree/..", "hf.co/a%2F/b",
        "hf.co/a/b/tree/%2E%2E%2Fx", "hf.co/a/b/blob/main/../m.gguf", "hf.co/a/b/tree/x%00"}) {
    EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "", [&] {
      parse_address(address, "https://huggingface.co");
    })) << address;
  }
  for (const char* model : {"a/b", "hf.co/b", "hf.co/b:x/m.gguf", "./hf.co/a/b"})
    EXPECT_FALSE(is_address(model)) << model;
}

TEST(HubListing, KeepsFilesAndSurvivesStorage) {
  Listing listing;
  parse_tree_page(tree_page("onnx/config.json"), listing);
  listing.push_back({"weights", 5'000'000'000, std::string(kSha1Digits, 'b'),
                     std::string(kSha256Digits, 'c'), std::string(kSha256Digits, 'd')});
  const Listing stored = parse_stored_listing(format_stored_listing(listing));
  ASSERT_EQ(paths_of(stored), "onnx/config.json weights");
  EXPECT_EQ(stored[0].blob(), std::string(kSha1Digits, 'a'));
  EXPECT_EQ(stored[1].blob(), listing[1].lfs_sha256);
  EXPECT_EQ(stored[1].xet_hash, listing[1].xet_hash);
  EXPECT_EQ(stored[1].size_bytes, 5'000'000'000U);
}

TEST(HubListing, RefusesEscapingPathsAndImpossibleSizes) {
  Listing listing;
  for (const std::string& page :
       {tree_page("../x"), tree_page("/x"), tree_page("a//x"), tree_page("a/./x"), tree_page(""),
        tree_page("..\\u0000x"), tree_page(std::string(300, 'x')), tree_page("x", "-1"),
        tree_page("x", "1.5"), tree_page("x", "99999999999999999"), std::string("[1]"),
        std::string("{}")}) {
    EXPECT_TRUE(raises(ErrorKind::kCorrupt, "expected", [&] { parse_tree_page(page, listing); }))
        << page;
  }
  listing.resize(kMaxListedFiles);
  EXPECT_TRUE(
      raises(ErrorKind::kLimit, "files", [&] { parse_tree_page(tree_page("x"), listing); }));
}

TEST(HubFileChoice, PrefersOneSafetensorsFileAndCanLeaveItOut) {
  const Names paths = {"config.json", "tokenizer.json",    "onnx/tokenizer.json",
                       "m-Q8_0.gguf", "model.safetensors", std::string(kShardIndex)};
  EXPECT_EQ(paths_of(choose("a/b", paths).weights), "model.safetensors");
  const FileChoice choice = choose("a/b", paths, HubFiles::kWithoutWeights);
  EXPECT_EQ(paths_of(choice.small_files), "config.json tokenizer.json");
  EXPECT_TRUE(choice.weights.empty() && !choice.is_sharded);
}

TEST(HubFileChoice, PickledWeightsAreRefusedUnlessNoWeightsAreWanted) {
  const Names paths = {"config.json", "tokenizer.json", "pytorch_model.bin"};
  EXPECT_TRUE(raises(ErrorKind::kUnsupported, "only PyTorch .bin", [&] { choose("a/b", paths); }));
  EXPECT_EQ(choose("a/b", paths, HubFiles::kWithoutWeights).small_files.size(), 2U);
}

TEST(HubFileChoice, ShardsComeFromTheIndexAndMustBeListed) {
  const auto shards = [](const std::string& map) {
    return choose_shards({"a/b"}, listing_of({"x", "y", "z"}), R"({"weight_map": )" + map + "}");
  };
  EXPECT_EQ(paths_of(shards(R"({"a": "y", "b": "x", "c": "y"})")), "x y");
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "names 'w'", [&] { shards(R"({"a": "w"})"); }));
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "inside", [&] { shards(R"({"a": "../x"})"); }));
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "found none", [&] { shards("{}"); }));
}

TEST(HubFileChoice, ATagMatchesAWholeWordInAnyCase) {
  const Names paths = {"m-BF16.gguf",     "m.f16.gguf",  "mmproj-F16.gguf", "m-Q4_K_M.gguf",
                       "m-Q4_0_4_4.gguf", "m-Q4_0.gguf", "m_q8_0.gguf"};
  EXPECT_EQ(paths_of(choose("a/b:F16", paths).weights), "m.f16.gguf");
  EXPECT_EQ(paths_of(choose("a/b:q4_0", paths).weights), "m-Q4_0.gguf");
  EXPECT_EQ(paths_of(choose("a/b:Q8_0", paths).weights), "m_q8_0.gguf");
  EXPECT_TRUE(raises(ErrorKind::kNotFound, "it has BF16, Q4_0, Q4_0_4_4, Q4_K_M, f16, m_q8_0.gguf",
                     [&] { choose("a/b:Q4_K", paths); }));
}

TEST(HubFileChoice, AnAmbiguousGgufIsNeverGuessed) {
  const Names paths = {"m-Q8_0.gguf", "draft-m-Q8_0.gguf"};
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "a/b:TYPE", [&] { choose("a/b", paths); }));
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "a/b:FILE from draft-m-Q8_0.gguf, m-Q8_0.gguf",
                     [&] { choose("a/b:Q8_0", paths); }));
  EXPECT_EQ(paths_of(choose("a/b:m-Q8_0.gguf", paths).weights), "m-Q8_0.gguf");
  EXPECT_EQ(paths_of(choose("a/b", {"config.json", "m.gguf", "mmproj.gguf"}).weights), "m.gguf");
}

TEST(HubFileChoice, ASplitGgufTakesAllItsPartsUnlessItAlsoComesWhole) {
  Names paths = {"m-Q8_0-00002-of-00002.gguf", "m-Q8_0-00001-of-00002.gguf"};
  for (const char* id : {"a/b", "a/b:Q8_0"}) {
    const Listing parts = choose(id, paths).weights;
    ASSERT_EQ(parts.size(), 2u);
    EXPECT_EQ(parts[0].path, paths[1]);
    EXPECT_EQ(parts[1].path, paths[0]);
  }
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, paths[0], [&] { choose("a/b:Q8_0", {paths[1]}); }));
  paths.emplace_back("m-Q8_0.gguf");
  EXPECT_EQ(paths_of(choose("a/b:Q8_0", paths).weights), "m-Q8_0.gguf");
}

TEST(HubFileChoice, ADrafterIsNotTakenForItsModel) {
  const Names paths = {"m-Q8_0-00001-of-00001.gguf", "MTP/mtp-m-Q8_0.gguf"};
  EXPECT_EQ(paths_of(choose("a/b:Q8_0", paths).weights), paths[0]);
  EXPECT_EQ(paths_of(choose("a/b:MTP/mtp-m-Q8_0.gguf", paths).weights), paths[1]);
}

TEST(HubFileChoice, ADrafterFoundByItsTypeAloneIsAnnounced) {
  const Names paths = {"m-Q4_K_M.gguf", "mtp-m-Q8_0.gguf"};
  EXPECT_TRUE(choose("a/b:Q8_0", paths).is_default);
  EXPECT_FALSE(choose("a/b:mtp-m-Q8_0.gguf", paths).is_default);
  EXPECT_FALSE(choose("a/b:Q4_K_M", paths).is_default);
}

TEST(HubFileChoice, TheDefaultIsQ4KMAndThenQ80) {
  for (const char* id : {"a/b", "a/b:latest"}) {
    Names paths = {"m-F16.gguf", "m-UD-Q2_K_XL.gguf"};
    EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "a/b:TYPE from F16, UD-Q2_K_XL",
                       [&] { choose(id, paths); }));
    for (const char* better : {"m-Q8_0.gguf", "m-UD-Q4_K_M.gguf", "m-q4_k_m.gguf"}) {
      paths.emplace_back(better);
      EXPECT_EQ(paths_of(choose(id, paths).weights), better);
      EXPECT_TRUE(choose(id, paths).is_default);
    }
  }
  EXPECT_FALSE(choose("a/b", {"m-F16.gguf", "mmproj-F16.gguf"}).is_default);
  EXPECT_EQ(paths_of(choose("a/b:latest", {"m-latest.gguf", "m-Q8_0.gguf"}).weights),
            "m-latest.gguf");
}

TEST(HubFileChoice, LatestPrefersGgufAndABareIdSafetensors) {
  Names paths = {"config.json", "model.safetensors", "mtp-m-Q8_0.gguf"};
  EXPECT_EQ(paths_of(choose("a/b:latest", paths).weights), "model.safetensors");
  paths.emplace_back("m-Q8_0.gguf");
  EXPECT_EQ(paths_of(choose("a/b:latest", paths).weights), "m-Q8_0.gguf");
  EXPECT_EQ(paths_of(choose("a/b", paths).weights), "model.safetensors");
}

TEST(HubFileChoice, UnslothsMixesAreFoundByTypeFolderOrAnyPart) {
  const Names paths = {"UD-Q4_K_XL/m-UD-Q4_K_XL-00001-of-00002.gguf",
                       "UD-Q4_K_XL/m-UD-Q4_K_XL-00002-of-00002.gguf", "m-Q8_0.gguf"};
  const std::string both = paths[0] + " " + paths[1];
  for (const std::string& tag : Names{"UD-Q4_K_XL", "q4_k_xl", paths[1]})
    EXPECT_EQ(paths_of(choose("a/b:" + tag, paths).weights), both);
  const auto in_folder = [&](const char* folder) {
    return choose_files({"a/b", "main", "", folder}, listing_of(paths), HubFiles::kAll);
  };
  EXPECT_EQ(paths_of(in_folder("UD-Q4_K_XL").weights), both);
  EXPECT_TRUE(raises(ErrorKind::kNotFound, "no GGUF model in 'UD'", [&] { in_folder("UD"); }));
}

TEST(HubFileChoice, OtherKindsOfGgufAreNotTakenForTheModel) {
  for (const char* other :
       {"imatrix_unsloth.gguf", "m-imatrix.gguf", "m.mmproj-Q4_K_M.gguf", "mtp-m-Q4_K_M.gguf",
        "MTP/m-Q4_K_M.gguf", "m-Q4_K_M-MTP.gguf", "dflash-m-Q4_K_M.gguf", "m-DFlash-Q4_K_M.gguf",
        "eagle3-m-Q4_K_M.gguf", "m-eagle-Q4_K_M.gguf", "m-assistant.Q4_K_M.gguf"}) {
    EXPECT_EQ(paths_of(choose("a/b", {other, "m-F16.gguf", "m-Q8_0.gguf"}).weights), "m-Q8_0.gguf");
    EXPECT_EQ(gguf_models_among({other, "m.gguf", "README.md"}), Names{"m.gguf"}) << other;
  }
  EXPECT_TRUE(raises(ErrorKind::kUnsupported, "vision tower", [] {
    choose("a/b:mmproj-F16.gguf", {"m-F16.gguf", "mmproj-F16.gguf"});
  }));
}

TEST(HubFileChoice, AModelMayHaveSuchAWordInItsOwnName) {
  for (const std::string& name : Names{"m-MTP", "My-Assistant", "m-imatrix"}) {
    const Names paths = {name + "-Q8_0.gguf", name + "-Q4_K_M.gguf", "mtp-m-Q4_K_M.gguf"};
    EXPECT_EQ(paths_of(choose("a/b", paths).weights), paths[1]);
  }
}

TEST(HubFileChoice, AutoGptqNamesItsWeightsDifferently) {
  const Names paths = {"config.json", "gptq_model-4bit-128g.safetensors"};
  EXPECT_EQ(paths_of(choose("a/b", paths).weights), paths[1]);
}

TEST(HubHttp, AnOriginIsTheSchemeHostAndPort) {
  EXPECT_EQ(origin_of("https://Hub.test/a?b"), "https://hub.test:443");
  EXPECT_EQ(origin_of("http://hub.test@other.test:81/"), "http://other.test:81");
  EXPECT_EQ(origin_of("ftp://hub.test/"), "");
  EXPECT_EQ(origin_of("hub.test"), "");
}

TEST(HubHttp, OnlyTheNextLinkIsFollowed) {
  EXPECT_EQ(next_link(R"(<first>; rel="prev", <a,b>; rel="next")"), "a,b");
  EXPECT_EQ(next_link(R"(<first>; rel="xet-auth", <unclosed; rel="next")"), "");
}

TEST(HubHttp, OnlyASpentQuotaAsksForAWait) {
  EXPECT_EQ(rate_limit_wait(R"("api";r=0;t=55)"), std::chrono::seconds(56));
  EXPECT_EQ(rate_limit_wait(R"("a";r=3;t=9, "b" ; r = 0 ; t = 4;pk=:eA==:)"),
            std::chrono::seconds(5));
  for (const char* header : {"", R"("api";r=10;t=55)", R"("api";r=0;t=-1)", R"("api";r=0)"})
    EXPECT_FALSE(rate_limit_wait(header)) << header;
}

TEST(HubRefusal, HasTheKindThatItsCauseCallsFor) {
  const auto refusal = [](const Response& response, const char* token) {
    return [=] { refuse(response, {"a/b", "main"}, {.token = token}); };
  };
  EXPECT_TRUE(raises(ErrorKind::kNotFound, "spelling", refusal({401}, "")));
  EXPECT_TRUE(raises(ErrorKind::kNotFound, "spelling", refusal({401, true, "RepoNotFound"}, "t")));
  EXPECT_TRUE(raises(ErrorKind::kAccessDenied, "rejects your token", refusal({401}, "t")));
  EXPECT_TRUE(raises(ErrorKind::kAccessDenied, "gated", refusal({401, true, "GatedRepo"}, "")));
  EXPECT_TRUE(raises(ErrorKind::kAccessDenied, "status 403", refusal({403}, "")));
  EXPECT_TRUE(raises(ErrorKind::kNetwork, "file server", refusal({403, false}, "t")));
  EXPECT_THROW(refusal({503}, "")(), TransientError);
}

TEST(HubDownload, AKilledDraftIsRemovedAndAPartialBlobIsKept) {
  const TempFolder folder;
  const CachedRepository cache(folder.path(), "a/b");
  const std::filesystem::path partial = cache.partial_blob({"x", 6, std::string(40, 'c')});
  const std::filesystem::path killed = partial.parent_path() / "0123456789abcdef.incomplete";
  const std::filesystem::path in_progress = partial.parent_path() / "fedcba9876543210.incomplete";
  std::filesystem::create_directories(partial.parent_path());
  for (const auto& path : {partial, killed, in_progress}) std::ofstream(path) << "x";
  const auto yesterday = std::filesystem::last_write_time(killed) - std::chrono::hours(24);
  for (const auto& path : {partial, killed}) std::filesystem::last_write_time(path, yesterday);
  cache.store_commit("main", std::string(40, 'a'));
  EXPECT_FALSE(is_present(killed));
  EXPECT_TRUE(is_present(partial) && is_present(in_progress));
}

TEST(HubDownload, AVerifiedPartBecomesABlobAndEndsItsProgress) {
  const TempFolder folder;
  const CachedRepository cache(folder.path(), "a/b");
  // From `echo hello | git hash-object --stdin`.
  const RemoteFile file{"config.json", 6, "ce013625030ba8dba906f756967f9e9ca394464a"};
  std::filesystem::create_directories(cache.blob(file).parent_path());
  std::ofstream(cache.partial_blob(file), std::ios::binary) << "hello\n";

  Names reports;
  const Notice notice = [&](std::string_view line) { reports.emplace_back(line); };
  const ProgressCallback progress = [&](const Progress& report) {
    notice(std::string(report.label) + " " + std::to_string(report.done));
  };
  RemoteRepository remote({"a/b"}, {.endpoint = "http://never-asked.invalid"}, notice);
  download_file(remote, cache, "commit", file, progress, notice);
  EXPECT_TRUE(cache.has_file("commit", file));
  EXPECT_EQ(cache.has_blob(file), is_symlink(cache.snapshot("commit") / file.path));
  EXPECT_EQ(reports, Names{"config.json 6"});
  EXPECT_TRUE(raises(ErrorKind::kSystem, "free some space", [&] {
    cache.check_space(Listing(1000, {"large", kMaxFileBytes, "0"}));
  }));
}

}  // namespace
}  // namespace lockstep::hub
