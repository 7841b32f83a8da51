package load

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

// storedBySecondRelease returns a config, and its JSON as that release wrote it.
func storedBySecondRelease(t *testing.T) (*config.Scheduler, string) {
	t.Helper()
	s := mustLoad(t, schedulerFile, `
source: {type: rocketmq, address: "a:8081", topic: BUFFER, group: BRIDGE}
target: {type: rocketmq, address: "c:8081", topic: ORDERS, namespace: eu}`).Scheduler
	return s, strings.Replace(jsonOf(t, s), config.BuiltInType, config.BuiltInType+" with target.namespace", 1)
}

func decode(t *testing.T, text string) *config.Scheduler {
	t.Helper()
	var s config.Scheduler
	require.NoError(t, json.Unmarshal([]byte(text), &s))
	return &s
}

func TestATypeThatNamesKeysReadsBack(t *testing.T) {
	s, encoded := storedBySecondRelease(t)
	require.Equal(t, s.Digest(), decode(t, encoded).Digest())
	require.Equal(t, jsonOf(t, s), jsonOf(t, decode(t, encoded)))
	require.NoError(t, builtIn.CheckKeys(decode(t, encoded)))

	// A user edits the answer to the config query, and takes the key out.
	edited, problems := config.ParseJSON([]byte(strings.Replace(encoded, `,"namespace":"eu"`, "", 1)), s.Name, "", builtIn)
	require.Empty(t, problems.Errors())
	require.Equal(t, config.BuiltInType, edited.Type)
	require.NoError(t, builtIn.CheckKeys(edited))
}

func TestALostKeyIsStillReportedAfterReencoding(t *testing.T) {
	_, encoded := storedBySecondRelease(t)
	for lost, edit := range map[string]*strings.Replacer{
		"target.namespace": strings.NewReplacer(`,"namespace":"eu"`, ""),
		"of_an_end":        strings.NewReplacer(`"namespace"`, `"of_an_end":1,"namespace"`),
		"at_the_top":       strings.NewReplacer(`"lanes"`, `"at_the_top":1,"lanes"`),
	} {
		s := decode(t, edit.Replace(encoded))
		require.ErrorContains(t, builtIn.CheckKeys(s), "the config uses "+lost+",")
		require.ErrorContains(t, builtIn.CheckKeys(decode(t, jsonOf(t, s))), "the config uses "+lost+",")
	}
}
