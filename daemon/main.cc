// isocached's command line.
#include <CLI/CLI.hpp>
#include <iostream>

#include "client/wire/wire.h"
#include "daemon/access.h"
#include "daemon/server.h"

namespace isocache::daemon {
namespace {

void AddSettings(CLI::App& app) {
  for (const Setting& setting : Settings()) {
    const std::string flag = "--" + std::string(setting.name);
    const std::string help(setting.help);
    if (setting.kind == Setting::Kind::kSwitch) {
      app.add_flag(flag, help);
      continue;
    }
    app.add_option(flag, help)
        ->type_name(std::string(setting.placeholder))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
}

Config ReadConfig(const CLI::App& app, const std::string& file) {
  Config config;
  std::set<std::string_view> given;
  for (const Setting& setting : Settings()) {
    const std::string flag = "--" + std::string(setting.name);
    for (const std::string& value : app.get_option(flag)->results()) {
      given.insert(setting.name);
      try {
        setting.apply(config, value);
      } catch (const std::invalid_argument& error) {
        throw std::invalid_argument(flag + ": " + error.what());
      }
    }
  }
  if (!file.empty()) ApplyConfigFile(config, file, given);
  Complete(config);
  return config;
}

int Main(int argc, char** argv) {
  CLI::App app(
      "The isocache daemon: stores executables, and serves them for any equivalent program.",
      "isocached");
  app.set_version_flag("--version", "isocached " ISOCACHE_VERSION);
  std::string config_file;
  app.add_option("--config", config_file, "A TOML file whose keys are these flags; flags win")
      ->type_name("FILE");
  const CLI::Option* check =
      app.add_flag("--check-config")
          ->description("Check the settings, tokens and certificates, and exit");
  AddSettings(app);

  std::string tokens_file;
  std::string name;
  std::vector<std::string> grants;
  CLI::App* token =
      app.add_subcommand("token", "Create a token: print it, and add its hash to the file");
  token->add_option("--tokens", tokens_file, "The tokens file")->type_name("FILE")->required();
  token->add_option("--name", name, "Shown as the writer of what it uploads")->required();
  token
      ->add_option("--grant", grants,
                   "read, write or admin in a namespace, or in * for all; repeatable")
      ->type_name("NAMESPACE=RIGHT")
      ->required();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (*token) {
    std::cout << CreateToken(tokens_file, name, grants) << '\n';
    return 0;
  }
  Config config = ReadConfig(app, config_file);
  if (*check) {
    CheckCredentials(config);
    std::cout << "the configuration is valid\n";
    return 0;
  }
  SetLogLevel(config.log_level);
  Serve(std::move(config));
  return 0;
}

}  // namespace
}  // namespace isocache::daemon

int main(int argc, char** argv) {
  try {
    return isocache::daemon::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "isocached: " << isocache::wire::Printable(error.what()) << '\n';
    return 2;
  }
}
