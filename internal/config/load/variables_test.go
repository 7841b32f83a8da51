package load

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVariablesGiveWhatTheirValuesWould(t *testing.T) {
	t.Setenv("TOPIC", "ORDERS")
	t.Setenv("THREADS", "4")
	t.Setenv("EMPTY", "")
	require.Equal(t, mustLoad(t).Digest, mustLoad(t,
		`"ORDERS_BUFFER"`, "${TOPIC}_BUFFER${EMPTY:-}", "worker_threads: 4", "worker_threads: ${THREADS:-9}",
		`"rate": 200`, `"rate": ${EMPTY:-200}`, `"01:00"`, "${UNSET_START:-01:00}").Digest)
}

func TestAVariableIsOnlyEverAValue(t *testing.T) {
	t.Setenv("ID", "a, enable: false} ${TOPIC}")
	for written, want := range map[string]string{"${ID}": "a, enable: false} ${TOPIC}", "$${ID}": "${ID}", "$ID": "$ID", "${1}": "${1}"} {
		require.Equal(t, want, mustLoad(t, "id: 1", "id: "+written).Scheduler.Windows[0].ID)
	}
}

func TestScriptsKeepTheirText(t *testing.T) {
	s := mustLoad(t, `'{"rate": 200, "burst": 300}'`, `{rate: 1, script: "return '${NOT_SET}'"}`).Scheduler
	require.Equal(t, "return '${NOT_SET}'", s.Windows[0].Limiter.Script)
}

func TestBadVariablesAreRefusedWithTheirLine(t *testing.T) {
	t.Setenv("PW", "hunter2")
	const limiter, secret = `'{"rate": 200, "burst": 300}'`, "a variable here would put a secret into Temporal"
	for _, c := range [][3]string{
		{`"ORDERS_BRIDGE"`, "${NOT_SET}", ":6: buffer_consumer_group: the variable NOT_SET is not set"},
		{`"ORDERS_BRIDGE"`, "${PW", ":6: buffer_consumer_group: write a variable as"},
		{`"ORDERS_BRIDGE"`, "${PW:?}", ":6: buffer_consumer_group: write a variable as"},
		{limiter, `{rate: 1, redis_password: "${PW}"}`, ":17: redis_password: " + secret},
		{limiter, `{rate: 1, redis_password_ref: "${PW}"}`, secret},
		{limiter, `'{"rate": 1, "redis_password": "${PW}"}'`, secret},
		{limiter, `{rate: 1, x-a: &pw "${PW}", redis_password: *pw}`, secret},
		{"worker_threads: 4", `backpressure: [{type: health, url: "https://a/?token=${PW}"}]`, secret},
		{"worker_threads: 4", `backpressure: [{type: health, url: "https://a/${HOOK_TOKEN}"}]`, secret},
	} {
		problems := loadEdited(t, c[0], c[1]).Problems
		require.Len(t, problems.Errors(), 1, c[1])
		require.Contains(t, problems.String(), c[2])
		require.NotContains(t, problems.String(), "hunter2")
	}
}

func TestAnEmptyVariableWarns(t *testing.T) {
	t.Setenv("STAGE", "")
	require.Contains(t, loadEdited(t, `"ORDERS_BRIDGE"`, "${STAGE}_BRIDGE").Problems.Warnings().String(), "the variable STAGE is empty")
}

func TestWhatOnlyLooksLikeAVariableWarns(t *testing.T) {
	t.Setenv("STAGE", "live")
	for written, warns := range map[string]bool{
		"shop-$STAGE": true, "$(STAGE)": true, "${ STAGE }": true, "${STAGE}-$(STAGE)": true,
		"${STAGE}": false, "$${STAGE}": false, "$filter": false, "$1": false, "US$": false, "token=a$STAGE": false,
	} {
		problems := loadEdited(t, "id: 1", `id: "`+written+`"`).Problems
		require.Empty(t, problems.Errors(), written)
		require.Equal(t, warns, strings.Contains(problems.String(), "STAGE looks like a variable: for one, write ${STAGE}"), written)
	}
}

func TestVariablesHaveALimitOnTheWholeFile(t *testing.T) {
	t.Setenv("LARGE", strings.Repeat("a", 100_000))
	problems := loadEdited(t, "worker_threads: 4", "x-uses:"+strings.Repeat("\n  - ${LARGE}${LARGE}", 3000)).Problems
	require.Len(t, problems, 1)
	require.Contains(t, problems.String(), "with LARGE, the variables in this file come to more than the limit of 1048576 bytes")
}
