// This file places each step in clang's pipeline.
#include "passes.h"

using namespace llvm;

namespace {

// This wraps one of the functions in passes.h as an LLVM pass.
struct KrakenStep : kraken::RequiredPass<KrakenStep> {
  void (*apply)(Module &);

  explicit KrakenStep(void (*step)(Module &)) : apply(step) {}

  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) const {
    apply(module);
    return PreservedAnalyses::none();
  }
};

void registerSteps(PassBuilder &builder) {
  kraken::addAfterInlining(builder, [](ModulePassManager &passes, auto...) {
    passes.addPass(KrakenStep(kraken::keepMemcmpCalls));
  });
  builder.registerOptimizerLastEPCallback([](ModulePassManager &passes, auto...) {
    passes.addPass(KrakenStep(kraken::allowMemcmpExpansion));
    passes.addPass(KrakenStep(kraken::markRegions));
    passes.addPass(KrakenStep(kraken::recordCfgs));
  });
  builder.registerPipelineStartEPCallback([&builder](ModulePassManager &passes, auto...) {
    passes.addPass(KrakenStep(kraken::selectFunctions));
    passes.addPass(KrakenStep(kraken::recordSourceGraph));
    passes.addPass(KrakenStep(kraken::collectTokens));
    passes.addPass(KrakenStep(kraken::keepFailuresApart));
    passes.addPass(KrakenStep(kraken::keepBranches));
    // Clang registers its sanitizers after loading plug-ins. Only a callback that is registered as
    // late as this runs after them.
    builder.registerOptimizerLastEPCallback([](ModulePassManager &late, auto...) {
      late.addPass(KrakenStep(kraken::storeCfgs));
      late.addPass(KrakenStep(kraken::storeSourceGraph));
      late.addPass(KrakenStep(kraken::keepCallers));
      late.addPass(KrakenStep(kraken::allowJumpTables));
      late.addPass(KrakenStep(kraken::allowCoverageRaces));
      late.addPass(KrakenStep(kraken::saturateCounters));
      late.addPass(KrakenStep(kraken::traceLibraryComparisons));
      late.addPass(KrakenStep(kraken::traceRangeChecks));
      late.addPass(KrakenStep(kraken::checkTraceFlag));
    });
  });
}

} // namespace

// Clang calls this when it loads the plug-in.
extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "kraken", "1", registerSteps};
}
