package load

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// withRocketMQKeys is the edit that adds lines to the rocketmq block.
func withRocketMQKeys(lines string) []string {
	return []string{"rocketmq:\n", "rocketmq:\n  " + lines + "\n"}
}

func TestAdminAddressAndRetentionAreRead(t *testing.T) {
	s := mustLoad(t, withRocketMQKeys("Admin_Address: 'a:9876, b:9876'\n  retention: 168 H")...).Scheduler
	require.Contains(t, jsonOf(t, s.Source), `"admin_address":"a:9876;b:9876"`)
	require.Equal(t, 168*time.Hour, builtIn.Buffer(s).UsualRetention)
	require.Equal(t, mustLoad(t).Digest, mustLoad(t, withRocketMQKeys("retention: 4320m")...).Digest)

	for line, want := range map[string]string{
		"admin_address: namesrv":        "write host:port",
		"admin_address: localhost:8081": "that is the proxy",
		"retention: 72":                 "with its unit",
		"retention: -1h":                "with its unit",
	} {
		require.Contains(t, loadEdited(t, withRocketMQKeys(line)...).Problems.Errors().String(), want)
	}
}

func TestALongClosedStretchIsWarnedOf(t *testing.T) {
	days := func(list string) []string { return []string{"enable: true", "enable: true\n    days: " + list} }
	weekdays := days("[mon, tue, wed, thu, fri]")
	problems := loadEdited(t, weekdays...).Problems
	require.Empty(t, problems.Errors())
	require.Regexp(t, `no window is open for 67 hours, from Fri \S+ 06:00 to Mon \S+ 01:00, and the broker deletes a message after 72`, problems.String())

	require.Empty(t, loadEdited(t, append(weekdays, withRocketMQKeys("retention: 96h")...)...).Problems)
	require.Empty(t, loadEdited(t, days("[mon, tue, wed, thu, fri, sat]")...).Problems)
	require.Contains(t, loadEdited(t, withRocketMQKeys("retention: 20h")...).Problems.String(), "open for 19 hours")
}
