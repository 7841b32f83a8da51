package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFirstConfigWithACalendar(t *testing.T) {
	s := newOfflineSite(t)
	const main = "first/conf.yml"
	require.Contains(t, s.Refuse("run", "-c", main), "bufferbridge init")
	require.Contains(t, s.Do("init", "-c", main, "--source", "Kafka", "--target", "HTTP", "--timezone", "Asia/Shanghai"), `bufferbridge -c first/conf.yml doctor`)
	s.Do("validate", "orders", "--strict", "-c", main)
	require.Contains(t, s.Refuse("init", "-c", main), "overwrites nothing")
	for _, file := range []string{"main", "scheduler"} {
		written, err := os.ReadFile(s.Path("first/schemas/" + file + ".json"))
		require.NoError(t, err)
		require.JSONEq(t, string(written), s.Do("schema", file))
	}

	add := func(file, lines string) {
		text, err := os.ReadFile(s.Path(file))
		require.NoError(t, err)
		s.Write(file, string(text)+lines)
	}
	s.Write("first/cn.txt", "2026-02-15..2026-02-23 春节\n+2026-02-14 春节\n")
	add(main, "calendars: {cn: {files: cn.txt}}\n")
	add("first/schedulers/orders.yml", "    calendar: cn\n")
	plan := s.Do("plan", "-c", main, "--from", "2026-02-13", "--days", "14")
	require.Regexp(t, `Sat Feb 14 +█+ .*春节, working day\n`, plan)
	require.Regexp(t, `Tue Feb 17 +·+ +春节\n`, plan)
	require.Contains(t, plan, "warning: no window is open for 216 hours")
	s.Do("validate", "-c", main)
	require.Contains(t, s.Refuse("validate", "--strict", "-c", main), "calendar cn has no days in")
	require.Regexp(t, `^bufferbridge \S+\n$`, s.Do("--version"))
}
