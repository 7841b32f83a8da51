package egress

import (
	"net/netip"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
)

func TestOnlyNamedHostsAreAllowed(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		named, reads := "https://API.example.com./send", 0
		policy := Policy{}.OrNamed(NewNamedHosts(func() []*url.URL {
			reads++
			parsed, err := ParseURL(named)
			require.NoError(t, err)
			return []*url.URL{parsed}
		}))
		check := func(host, address string) error { return policy.Check(host, netip.MustParseAddrPort(address)) }

		require.NoError(t, check("api.example.com", "192.0.2.1:443"))
		require.ErrorIs(t, check("api.example.com", "192.0.2.1:8443"), ErrNotNamed)
		require.ErrorIs(t, check("other.example.com", "192.0.2.1:443"), ErrNotNamed)
		require.Equal(t, 1, reads)

		named = "http://bücher.example"
		time.Sleep(rereadAfter)
		require.NoError(t, check("xn--bcher-kva.example", "192.0.2.2:80"))
		require.NoError(t, check("api.example.com", "192.0.2.1:443"), "a scheduler may still run on the old file")
	})
}

func TestAQueryIsMadeSendable(t *testing.T) {
	parsed, err := ParseURL(`http://host/a b?from=My Shop&sign=店&done=a%20b+c&filter={"a":1}`)
	require.NoError(t, err)
	require.Equal(t, "/a%20b?from=My%20Shop&sign=%E5%BA%97&done=a%20b+c&filter={%22a%22:1}", parsed.RequestURI())

	for _, text := range []string{"http://host/contacts/{id}", "http://host/?to={{ body.phone }}", "http://{tenant}.host/"} {
		_, err = ParseURL(text)
		require.ErrorContains(t, err, "has a placeholder", text)
	}
}
