package egress

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		list, host, address string
		want                error
	}{
		{"", "api.example.com", "192.0.2.1:443", ErrNotListed},
		{"api.example.com", "api.example.com", "192.0.2.1:443", nil},
		{"API.example.com.", "api.EXAMPLE.com.", "192.0.2.1:8443", nil},
		{"api.example.com", "x.api.example.com", "192.0.2.1:443", ErrNotListed},
		{"api.example.com:443", "api.example.com", "192.0.2.1:443", nil},
		{"api.example.com:443", "api.example.com", "192.0.2.1:6379", ErrNotListed},
		{"other 10.1.2.3/8", "api", "10.9.9.9:80", nil},
		{"10.0.0.0/8", "api", "[::ffff:10.9.9.9]:80", nil},
		{"10.0.0.0/8", "api", "192.0.2.1:80", ErrNotListed},
		{"192.0.2.1:80", "api", "192.0.2.1:80", nil},
		{"192.0.2.1:80", "api", "192.0.2.2:80", ErrNotListed},
		{"[2001:db8::1]:80", "api", "[2001:db8::1]:80", nil},
		{"2001:db8::1", "api", "[2001:db8::1]:81", nil},
		{"api", "api", "169.254.169.254:80", ErrLinkLocal},
		{"api", "api", "[::ffff:169.254.169.254]:80", ErrLinkLocal},
		{"0.0.0.0/0", "api", "169.254.169.254:80", ErrLinkLocal},
		{"0.0.0.0/0", "api", "100.100.100.200:80", ErrLinkLocal},
		{"::/0", "api", "[fe80::1%eth0]:80", ErrLinkLocal},
		{"169.254.1.1", "api", "169.254.1.1:80", nil},
	} {
		policy, err := Parse(strings.Fields(c.list))
		require.NoError(t, err)
		require.Equal(t, c.want, policy.Check(c.host, netip.MustParseAddrPort(c.address)), "%+v", c)
	}
}

func TestAnyHostStopsAtLinkLocalAddresses(t *testing.T) {
	require.NoError(t, AnyHost().Check("api", netip.MustParseAddrPort("127.0.0.1:80")))
	require.Equal(t, ErrLinkLocal, AnyHost().Check("api", netip.MustParseAddrPort("169.254.169.254:80")))
	require.Equal(t, ErrLinkLocal, AnyHost().Check("api", netip.MustParseAddrPort("[fd00:ec2::254]:80")))
}

func TestABadEntryIsRefusedAndNotQuoted(t *testing.T) {
	for _, text := range []string{"", "https://hunter2", "hunter2/path", "*.hunter2", "hunter2:0", "hunter2:http", "10.0.0.0/33"} {
		_, err := Parse([]string{text})
		require.Error(t, err, text)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTheResolvedAddressIsChecked(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	require.NoError(t, err)
	dial := func(entry string) error {
		policy, err := Parse([]string{entry})
		require.NoError(t, err)
		conn, err := policy.DialContext(t.Context(), "tcp4", "localhost:"+port)
		if err == nil {
			require.NoError(t, conn.Close())
		}
		return err
	}
	require.NoError(t, dial("127.0.0.0/8"))
	require.NoError(t, dial("localhost:"+port))
	require.ErrorIs(t, dial("127.0.0.2"), ErrNotListed)
	require.ErrorIs(t, dial("localhost:1"), ErrNotListed)
}
