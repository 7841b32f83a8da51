// Package cli is the bufferbridge command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config/scaffold"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/datadir"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
	"github.com/bufferbridge/bufferbridge/internal/rules/rulesource"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/telemetry/logging"
	"github.com/bufferbridge/bufferbridge/internal/version"
)

// WorkerFunc runs a worker on a task queue until ctx ends, and then drains its lanes.
type WorkerFunc func(ctx context.Context, temporal client.Client, taskQueue string, options connect.Options) error

// app is what the commands share.
type app struct {
	plugins plugin.Registry
	sources *rulesource.Cache
	work    WorkerFunc
	out     io.Writer
	log     *slog.Logger

	configPath, timezone string
	// dataDir is the value of the flag. A command clears it if its process must not use the folder.
	dataDir             string
	lanes               int
	taskQueue           string
	logLevel, logFormat string
	json                bool
	// allowHTTP is the value of the flag, and allowed is what it means. Any command may need a token for Kafka.
	allowHTTP []string
	allowed   egress.Policy

	// These are the values of the flags. temporalOptions adds the defaults.
	temporalAddress, namespace, temporalProfile string
	// localTemporal is true if --temporal-address was given as empty. The temporal CLI's settings are then ignored.
	localTemporal bool
	temporal      *client.Options
}

// offlineCommands only read files and compute. They watch no context and have nothing to clear up, so a signal ends them
// at once.
var offlineCommands = []string{"validate", "render", "plan", "preview", "schema"}

// Execute runs the command line, and returns the exit code.
func Execute(plugins plugin.Registry, work WorkerFunc) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	a := &app{plugins: plugins, sources: rulesource.New(plugins.OpenRuleSource), work: work, out: os.Stdout}
	defer a.sources.Close()
	root := a.rootCommand()
	if cmd, _, err := root.Find(os.Args[1:]); err == nil && slices.Contains(offlineCommands, cmd.Name()) {
		signal.Reset(os.Interrupt, syscall.SIGTERM)
	}
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "bufferbridge:", err)
		return 1
	}
	return 0
}

// newClients returns a client for each driver of this build. Their connections close by themselves when idle, so only
// a command that receives or sends messages needs to close the clients.
func (a *app) newClients(secrets secret.Store) *driver.Clients {
	allowed := a.allowed.OrNamed(a.hostsInFiles(secrets))
	return driver.NewClients(a.plugins.Drivers, driver.Environment{Secrets: secrets, Egress: allowed, DataDir: a.dataDirInUse(), Log: a.log})
}

// dataDirInUse is empty unless `run` has made its data folder at --data-dir.
func (a *app) dataDirInUse() string {
	if a.dataDir == "" || !datadir.InUse(a.dataDir) {
		return ""
	}
	return a.dataDir
}

// useDefaultSecrets gives --secrets-dir its default, if there are config files. A worker has none, and so no default.
func (a *app) useDefaultSecrets(cmd *cobra.Command) error {
	flag := cmd.Flags().Lookup("secrets-dir")
	if _, err := os.Stat(a.configPath); err != nil || flag == nil || flag.Changed || cmd.Name() == "worker" {
		return nil //nolint:nilerr // A command that needs the files says that they are missing.
	}
	return flag.Value.Set(scaffold.SecretsDir(a.configPath))
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "bufferbridge",
		Short: "Release messages from a buffer to a target, inside time windows, at an exact rate",
		Long: "BufferBridge releases messages from a buffer to a target, inside time windows, at an exact rate.\n\n" +
			"A flag that is a setting can also be a variable, which the flag overrides: --task-queue is BUFFERBRIDGE_TASK_QUEUE.\n" +
			"Logs and errors go to standard error. An error gives exit code 1.",
		Version:      version.Read().Version,
		SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := readEnvironment(cmd.Flags()); err != nil {
				return err
			}
			a.localTemporal = cmd.Flags().Changed("temporal-address") && a.temporalAddress == ""
			return errors.Join(a.setUpLog(), a.readAllowedHosts(), a.useDefaultSecrets(cmd))
		},
	}
	root.SetVersionTemplate("bufferbridge {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.StringVarP(&a.configPath, "config", "c", "conf/conf.yml", "the main config file")
	flags.StringVar(&a.dataDir, "data-dir", "bufferbridge-data", "the data folder of run: the store, the rules' counts and the embedded Temporal")
	flags.StringVar(&a.timezone, "timezone", "", "IANA zone for schedulers that name none, in place of the main file's")
	flags.IntVar(&a.lanes, "lanes", 1, "lanes for schedulers that name none")
	flags.StringVar(&a.temporalAddress, "temporal-address", "",
		"host:port of Temporal (default: as for the temporal CLI, else "+client.DefaultHostPort+"; run embeds one)")
	flags.StringVar(&a.namespace, "temporal-namespace", "",
		"Temporal namespace (default: as for the temporal CLI, else "+client.DefaultNamespace+")")
	flags.StringVar(&a.temporalProfile, "temporal-profile", "", "the temporal CLI's profile to connect with")
	flags.StringVar(&a.taskQueue, "task-queue", "bufferbridge", "Temporal task queue")
	flags.StringSliceVar(&a.allowHTTP, "allow-http", nil,
		"a HOST, HOST:PORT or CIDR that may be called over HTTP; repeatable (default: those in the files; for worker, none)")
	flags.StringVar(&a.logLevel, "log-level", "info", "debug, info, warn or error; debug traces each message")
	flags.StringVar(&a.logFormat, "log-format", "text", "text or json")
	markSettings(flags)

	root.AddCommand(a.demoCommand(), a.initCommand(), a.schemaCommand(), a.runCommand(), a.workerCommand(), a.applyCommand(),
		a.ingressCommand(), a.backupCommand(), a.restoreCommand(),
		a.validateCommand(), a.doctorCommand(), a.renderCommand(), a.planCommand(), a.previewCommand(),
		a.statusCommand(), a.historyCommand(), a.explainCommand(), a.publishCommand(), a.tailCommand())
	root.AddCommand(a.controlCommands()...)
	root.AddCommand(a.versionCommand())
	groupCommands(root)
	addCompletions(root)
	return root
}

// setting is the annotation of the flags that an environment variable may set. Flags that choose an action, such as
// --all and --force, must be on the command line.
const setting = "setting"

// emptyIsValue is the annotation of the settings for which an empty variable differs from an unset one.
const emptyIsValue = "empty_is_value"

func markSettings(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) { f.Annotations = map[string][]string{setting: nil} })
}

func readEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		name := "BUFFERBRIDGE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		value, given := os.LookupEnv(name)
		_, mayBeEmpty := f.Annotations[emptyIsValue]
		if _, ok := f.Annotations[setting]; ok && !f.Changed && given && (value != "" || mayBeEmpty) {
			if err := flags.Set(f.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(errs...)
}

func (a *app) setUpLog() error {
	var level slog.Level
	if level.UnmarshalText([]byte(a.logLevel)) != nil {
		return fmt.Errorf("--log-level is %q: write debug, info, warn or error", a.logLevel)
	}
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(a.logFormat) {
	case "text":
		a.log = slog.New(logging.Collapse(slog.NewTextHandler(os.Stderr, options)))
	case "json":
		a.log = slog.New(logging.Collapse(slog.NewJSONHandler(os.Stderr, options)))
	default:
		return fmt.Errorf("--log-format is %q: write text or json", a.logFormat)
	}
	return nil
}

func (a *app) readAllowedHosts() (err error) {
	a.allowed, err = egress.Parse(a.allowHTTP)
	if err != nil {
		return fmt.Errorf("--allow-http: %w", err)
	}
	return nil
}

// groupCommands sorts the commands in the help under headings. Cobra lists any others at the end.
func groupCommands(root *cobra.Command) {
	for _, group := range []struct {
		title    string
		commands []string
	}{
		{"Start:", []string{"demo", "init", "run", "publish", "tail"}},
		{"Check the config:", []string{"validate", "plan", "preview", "doctor", "render", "schema"}},
		{"Run in production:", []string{"worker", "apply", "ingress", "backup", "restore"}},
		{"See what happens:", []string{"status", "history", "keys", "dead-letters", "find", "explain"}},
		{"Step in:", []string{"pause", "resume", "override", "release", "cancel", "skip", "redrive", "discard", "seek", "stop"}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range root.Commands() {
			if slices.Contains(group.commands, cmd.Name()) {
				cmd.GroupID = group.title
			}
		}
	}
}

// addCompletions sets up shell completion for the flags, and turns it off for the commands that take no name.
func addCompletions(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		if cmd.ValidArgsFunction == nil {
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
		_ = cmd.MarkFlagDirname("secrets-dir") // Not every command has it.
	}
	oneOf := func(choices ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
	}
	// These fail only for a flag that does not exist.
	_ = root.MarkPersistentFlagDirname("data-dir")
	_ = root.MarkPersistentFlagFilename("config", "yml", "yaml")
	_ = root.RegisterFlagCompletionFunc("log-level", oneOf("debug", "info", "warn", "error"))
	_ = root.RegisterFlagCompletionFunc("log-format", oneOf("text", "json"))
}

// completeName is for a command whose first argument is its only name.
func (a *app) completeName(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(given) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeNames(cmd, given, prefix)
}

// completeNames completes schedulers' names. It reads the files and not Temporal, so that Tab never waits for a server.
func (a *app) completeNames(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if readEnvironment(cmd.Flags()) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	set, err := a.load(offline)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var names []cobra.Completion
	for _, entry := range set.Entries {
		if strings.HasPrefix(entry.Name, prefix) && !slices.Contains(given, entry.Name) {
			names = append(names, entry.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "version", Short: "Say which build this is", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			build := version.Read()
			if a.json {
				return a.printJSON(build)
			}
			if build.Modified {
				build.Revision += ", with changes"
			}
			return a.printTable(slices.DeleteFunc([][]string{
				{"bufferbridge", build.Version}, {"revision", build.Revision}, {"committed", build.Committed},
				{"build tags", build.Tags}, {"go", build.Go + " " + build.Platform},
			}, func(row []string) bool { return row[1] == "" }))
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}
