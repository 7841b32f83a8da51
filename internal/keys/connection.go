package keys

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// This file has the types with which a block names a server, and logs in to it.

const maxAddresses = 100

// Addresses is the type of one or more host:port, in one string or as a list. It joins them with the separator.
func Addresses(separator string) Type[string] {
	return Several("`host:port`, or several", func(v Value) string {
		var each []string
		for _, item := range v.Items(maxAddresses) {
			each = append(each, joinAddresses(item, separator))
		}
		if v.IsList() && len(v.node.Content) == 0 {
			v.Fail("write at least one host:port")
		}
		return strings.Join(each, separator)
	})
}

func joinAddresses(v Value, separator string) string {
	text := v.Text()
	if strings.Contains(text, "@") {
		v = v.Redacted() // It may be a URL with a password in it.
	}
	addresses := strings.FieldsFunc(text, func(r rune) bool { return r == ';' || r == ',' || r == ' ' })
	malformed := func(address string) bool {
		host, port, err := net.SplitHostPort(address)
		n, errPort := strconv.ParseUint(port, 10, 16)
		return err != nil || errPort != nil || n == 0 || host == "" || strings.ContainsAny(host, "/@")
	}
	if text != "" && len(addresses) == 0 || slices.ContainsFunc(addresses, malformed) {
		v.Fail("write host:port with no scheme or user, or several joined by %q", separator)
	}
	return strings.Join(addresses, separator)
}

// LooksSecret matches the names of headers and of query parameters that usually carry a credential.
var LooksSecret = regexp.MustCompile(`(?i)authorization|cookie|token|secret|password|signature|api.?key`)

// LooksLikeRef matches a reference to a secret that was put under a key for plain text.
var LooksLikeRef = regexp.MustCompile(`^(env|file):`)

// Secret is the type of a reference to a secret.
var Secret = Type[secret.Ref]{shape: shape{form: formSecret, values: "a secret"}, read: always(func(v Value) secret.Ref {
	v = v.Redacted()
	ref := secret.Ref(v.Text())
	if err := ref.Check(); ref != "" && err != nil {
		v.Fail("names a secret and does not hold it: %v", err)
	}
	return ref
})}

// TLS is the type of true, false, or a block of references.
var TLS = tlsType()

func tlsType() Type[*secret.TLS] {
	block := Pointer(BlockOf(func(t *secret.TLS) Set {
		return Set{
			Optional(&t.CA, "ca_ref", Secret, "The certificate of your own authority.").ByDefault("the system's"),
			Optional(&t.Cert, "cert_ref", Secret, "The client's certificate, for mutual TLS."),
			Optional(&t.Key, "key_ref", Secret, "Its key."),
			Optional(&t.ServerName, "server_name", Text, "The name to verify, if the certificate lacks the address."),
			Check(func(b *Block) {
				if (t.Cert == "") != (t.Key == "") {
					b.Fail("give both cert_ref and key_ref, or neither")
				}
			}),
		}
	})).Titled("TLS")
	block.shape.orScalar = true
	block.shape.values = "`true`, or"
	return As(block, func(v Value) *secret.TLS {
		switch {
		case !v.IsScalar():
			return block.Read(v)
		case Bool.Read(v):
			return new(secret.TLS)
		default:
			return nil
		}
	})
}

// Endpoint declares the keys url, url_ref and tls. It never quotes the URL in a problem, since it may be a secret that
// was put under the wrong key.
func Endpoint(text *string, ref *secret.Ref, tls **secret.TLS, example, about string) Set {
	return Set{
		Optional(text, "url", RedactedText, about+" The workers' `--allow-http` must list its host."),
		Optional(ref, "url_ref", Secret, "In place of `url`, if that is a secret."),
		Optional(tls, "tls", TLS, "An `https` URL is verified without it."),
		Check(func(b *Block) {
			v := b.Get("url").Redacted()
			if (*text == "") == (*ref == "") {
				v.Fail("give one of url, such as %s, and url_ref, for a URL that is a secret", example)
			}
			v.NamesURL(*text, *ref)
			if *text != "" {
				checkURL(v, *text, *tls != nil)
			}
		}),
	}
}

// RedactedText is Text that no problem quotes.
var RedactedText = As(Text, func(v Value) string { return v.Redacted().Text() })

func checkURL(v Value, text string, hasTLS bool) {
	endpoint, err := egress.ParseURL(text)
	switch {
	case LooksLikeRef.MatchString(text):
		v.Fail("is a reference to a secret: move it to url_ref")
	case err != nil:
		v.Fail("%v", err)
	case hasTLS && endpoint.Scheme == "http":
		v.Fail("begins with http://, so the key tls would have no effect: write https://, or remove tls")
	case LooksSecret.MatchString(endpoint.RawQuery):
		v.Warn("seems to have a credential in its query, and Temporal stores it in the clear: use url_ref")
	case endpoint.Fragment != "":
		v.Warn("has a #, and what follows that is never sent: if it is part of a value, write %23")
	}
}

// NamedURL is a URL that a file has the worker call.
type NamedURL struct {
	text string
	ref  secret.Ref
}

// NamesURL records that the file has the worker call a URL, which is given as text or as a secret.
func (v Value) NamesURL(text string, ref secret.Ref) {
	v.report.URLs = append(v.report.URLs, NamedURL{text: text, ref: ref})
}

// Resolve fails if the URL is malformed, or is a secret that cannot be read.
func (n NamedURL) Resolve(secrets secret.Store) (*url.URL, error) {
	resolved, _ := secrets.Resolve(n.ref) // It is then empty, which is no URL.
	return egress.ParseURL(cmp.Or(n.text, resolved))
}
