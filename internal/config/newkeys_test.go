package config

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func withNewKey(t *testing.T) (*Scheduler, string) {
	t.Helper()
	s := mustLoad(t, schedulerFile, `
source: {type: rocketmq, address: "a:8081", topic: BUFFER, group: BRIDGE}
target: {type: rocketmq, address: "c:8081", topic: ORDERS}`).Scheduler
	s.Target.Namespace = "eu"
	encoded, err := json.Marshal(s)
	require.NoError(t, err)
	return s, string(encoded)
}

func decode(t *testing.T, text string) *Scheduler {
	t.Helper()
	var s Scheduler
	require.NoError(t, json.Unmarshal([]byte(text), &s))
	return &s
}

func TestNewKeysAreNamedInTheTypeAndReadBack(t *testing.T) {
	s, encoded := withNewKey(t)
	require.Contains(t, encoded, `"type":"rocketmq_delay_scheduler with target.namespace"`)
	require.Equal(t, s, decode(t, encoded))
	require.NoError(t, decode(t, encoded).CheckKeys())

	// A user edits the answer to the config query, and takes the key out.
	edited, problems := ParseJSON([]byte(strings.Replace(encoded, `,"namespace":"eu"`, "", 1)), s.Name, "", BuiltInCatalog())
	require.Empty(t, problems.Errors())
	require.Equal(t, TypeRocketMQ, edited.Type)
	require.NoError(t, edited.CheckKeys())
}

func TestALostKeyIsStillReportedAfterReencoding(t *testing.T) {
	_, encoded := withNewKey(t)
	for lost, edit := range map[string]*strings.Replacer{
		"target.namespace": strings.NewReplacer(`,"namespace":"eu"`, ""),                            // by an older worker
		"target.future":    strings.NewReplacer(`"namespace"`, `"future"`, ".namespace", ".future"), // by this one
		"unannounced":      strings.NewReplacer(`"namespace"`, `"unannounced":1,"namespace"`),
	} {
		s := decode(t, edit.Replace(encoded))
		require.ErrorContains(t, s.CheckKeys(), "the config uses "+lost+",")
		passedOn, err := json.Marshal(s)
		require.NoError(t, err)
		require.ErrorContains(t, decode(t, string(passedOn)).CheckKeys(), "the config uses "+lost+",")
	}
}
