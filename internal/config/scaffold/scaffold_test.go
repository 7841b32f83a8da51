package scaffold

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
)

var catalog = plugin.Registry{Drivers: builtin.Drivers()}.Catalog()

func TestEveryPairOfEndsGivesAConfigWithNoWarning(t *testing.T) {
	for source := range catalog.SourceTypes {
		for target := range catalog.TargetTypes {
			main := filepath.Join(t.TempDir(), "conf", "conf.yml")
			_, err := Write(main, Choices{Name: "007", Source: source, Target: target, Timezone: "UTC"}, catalog)
			require.NoError(t, err)
			set := load.Loader{Path: main, Catalog: catalog}.Load()
			require.Empty(t, set.Problems, "%s to %s", source, target)
			entry, err := set.Entry("007")
			require.NoError(t, err)
			require.Equal(t, target, entry.Scheduler.Target.Type)

			sent, err := json.Marshal(entry.Scheduler)
			require.NoError(t, err)
			_, problems := config.ParseJSON(sent, "007", "", catalog)
			require.Empty(t, problems, "the worker's warnings, %s to %s", source, target)
		}
	}
}

func TestNothingIsWrittenIfAFileIsInTheWayOrAChoiceIsWrong(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(folder, "schedulers"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "schedulers", "orders.yml"), []byte("mine"), 0o600))
	for want, choices := range map[string]Choices{
		"orders.yml is in the way":           {Name: "orders", Source: "kafka", Target: "kafka"},
		`--name is "../a"`:                   {Name: "../a", Source: "kafka", Target: "kafka"},
		"write one of kafka, nsq, rocketmq":  {Name: "a", Source: "http", Target: "kafka"},
		`--target is "sqs": write one of ht`: {Name: "a", Source: "kafka", Target: "sqs"},
	} {
		_, err := Write(filepath.Join(folder, "conf.yml"), choices, catalog)
		require.ErrorContains(t, err, want)
		require.NoFileExists(t, filepath.Join(folder, "conf.yml"))
	}
}
