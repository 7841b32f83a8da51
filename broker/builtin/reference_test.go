package builtin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/testkit/generated"
)

const keysIntroduction = `# Config keys

This page is made from the code. [Configuration](../configuration.md) says how the files are written.
A secret is ` + "`env:BUFFERBRIDGE_NAME` or `file:NAME`" + `: see [Security](../security.md). A length of time has a unit, from ` + "`ms` to `d`" + `.
`

func TestReferenceOfKeys(t *testing.T) {
	catalog := driver.Catalog(Drivers())
	generated.Check(t, "docs/reference/keys.md", keysIntroduction+keys.Reference(catalog.MainFile(), catalog.SchedulerFile()))
}

func is[Ability any](client driver.Client) bool {
	_, ok := client.(Ability)
	return ok
}

type ability struct {
	name string
	has  bool
}

func abilitiesOf(d driver.Driver) []ability {
	client := d.NewClient(driver.Environment{})
	defer client.Close()
	a := d.Abilities
	return []ability{
		{"Is a buffer", d.Source != nil},
		{"Has a place of its own for dead letters", d.Source != nil && !d.Source.NeedsDeadLetterTopic},
		{"Keeps answers in a `reply_topic`", a.Replier != nil},
		{"Diverts messages for rules and expiry", a.Diverter != nil},
		{"`per_key`, `local_hours` and `cancel`", a.Sharer != nil},
		{"`dead-letters` and `discard`", a.DeadLetterStore != nil},
		{"`redrive`", a.Redriver != nil},
		{"Counts dead letters in `status`", is[driver.DeadLetterCounter](client)},
		{"`find` in the buffer", a.Searcher != nil},
		{"`seek`", a.Seeker != nil},
		{"`publish`", is[driver.Publisher](client)},
		{"Is a target", d.Target != nil},
		{"Takes messages in batches", a.BatchSink != nil},
		{"Goes on while one of its parts fails", a.Router != nil},
		{"Can throttle the scheduler", a.LimitedSink != nil},
		{"`lag` backpressure", is[driver.LagReader](client)},
		{"`find` in the target", is[driver.TargetSearcher](client)},
		{"`tail`", is[driver.Tailer](client)},
	}
}

func TestReferenceOfBrokers(t *testing.T) {
	heading, rule := "|Ability|", "|---|"
	var rows []string
	for _, d := range Drivers() {
		heading += fmt.Sprintf("`%s`|", d.Type)
		rule += "---|"
		for i, a := range abilitiesOf(d) {
			if i == len(rows) {
				rows = append(rows, "|"+a.name+"|")
			}
			rows[i] += map[bool]string{true: "yes|", false: "no|"}[a.has]
		}
	}
	generated.Check(t, "docs/reference/brokers.md", "# What each broker can do\n\nThis page is made from the code.\n\n"+
		strings.Join(append([]string{heading, rule}, rows...), "\n")+"\n")
}
