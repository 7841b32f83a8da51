package telemetry

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/generated"
)

const referenceIntroduction = `# Metrics

<!-- Made from the declarations in internal/telemetry by "make docs". -->

Those that end in ~_total~ are counters, and the rest are gauges unless they say otherwise. Labels are in braces. Every metric of a
worker or a scheduler also has the label ~scheduler~. Traffic cannot add series, and an unknown value has none.
`

// referenceSections take the metrics whose names begin with one of their groups.
var referenceSections = []struct {
	groups []string
	text   string
}{
	{[]string{"worker"}, `## Of a worker's lanes

A scheduler's series are dropped 15 minutes after its last lane there has ended. Those of rules appear at the first hit or skip.`},
	{[]string{"status", "scheduler"}, `## Of the schedulers

These are read from Temporal when scraped, and kept for 5 seconds. If a read takes over 5 seconds, the previous one is served for up to
2 minutes. If several processes serve them, take their ~max~ and not their ~sum~.`},
	{[]string{"ingress"}, `## Of the ingress

Each process counts its own answers, so take their ~sum~.`},
	{[]string{"config", "build"}, `## Of the files and the process

Every process also serves ~go_*~, ~process_*~ and the Temporal SDK's ~temporal_*~.`},
}

func TestReferenceOfMetrics(t *testing.T) {
	lines := []string{referenceIntroduction}
	listed := 0
	for _, section := range referenceSections {
		lines = append(lines, section.text, "")
		for _, d := range declared {
			if !slices.Contains(section.groups, strings.Split(d.name, "_")[1]) {
				continue
			}
			name := d.name
			if labels := slices.DeleteFunc(slices.Clone(d.labels), func(l string) bool { return l == schedulerLabel }); len(labels) > 0 {
				name += "{" + strings.Join(labels, ",") + "}"
			}
			lines = append(lines, fmt.Sprintf("- ~%s~: %s", name, d.help))
			listed++
		}
		lines = append(lines, "")
	}
	require.Len(t, declared, listed, "a metric is in no section")
	generated.Check(t, "docs/reference/metrics.md", strings.ReplaceAll(strings.Join(lines, "\n"), "~", "`"))
}
