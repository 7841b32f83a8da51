package load

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSchedulersThatShareDeadLettersNeedTheirOwnBuffers(t *testing.T) {
	const first = schedulerFile + "dead_letter_topic: DEAD\n"
	for renamed, warns := range map[string]bool{"ORDERS_BUFFER": false, "ORDERS_BRIDGE": true, "ORDERS_B": false} {
		problems := inFolder(t, map[string]string{
			"conf.yml": "schedulers: [{name: a, config_file: a.yml}, {name: b, config_file: b.yml}]",
			"a.yml":    first, "b.yml": strings.ReplaceAll(first, renamed, "OTHER"),
		}).Load().Problems
		require.Equal(t, warns, strings.Contains(problems.Warnings().String(), "give each its own dead_letter_topic"), renamed)
	}
}
