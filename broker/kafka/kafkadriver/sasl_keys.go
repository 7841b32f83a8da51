package kafkadriver

import (
	"regexp"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/oauth"
)

// readSASL reads an end's block sasl, and the block oauthbearer that one mechanism needs.
func readSASL(end *config.Block, e *config.End) {
	e.SASL = readLogin(end.Get("sasl"), e.TLS != nil)
	if e.SASL != nil && e.SASL.Mechanism == "oauthbearer" {
		e.Bearer = readBearer(end.Require("oauthbearer", `{token_ref: "file:kafka-token"}`))
		return
	}
	unused := end.Get("oauthbearer")
	if !unused.Absent() {
		unused.Redacted().Fail("needs sasl: {mechanism: oauthbearer} beside it")
	}
}

func readLogin(v config.Value, encrypted bool) *config.SASL {
	b := v.Block()
	if b == nil {
		return nil
	}
	defer b.Done()
	mechanism := b.Require("mechanism", "scram-sha-512")
	login := &config.SASL{Mechanism: config.Choice(mechanism, mechanisms...)}
	if login.Mechanism != "oauthbearer" {
		login.Username = b.Require("username", "bridge").Text()
		login.Password = b.Require("password_ref", "env:BUFFERBRIDGE_KAFKA").SecretRef()
	}
	switch {
	case mechanism.Absent() || encrypted:
	case login.Mechanism == "plain":
		mechanism.Warn("sends the password in the clear: add tls: true")
	case login.Mechanism == "oauthbearer":
		mechanism.Warn("sends the token in the clear: add tls: true")
	}
	return login
}

func readBearer(v config.Value) *config.Bearer {
	b := v.Block()
	if b == nil {
		return nil
	}
	defer b.Done()
	token, client := b.Get("token_ref"), b.Get("oauth2")
	if token.Absent() == client.Absent() {
		v.Redacted().Fail("give one of token_ref and oauth2, such as token_ref: file:kafka-token")
	}
	bearer := &config.Bearer{Token: token.SecretRef(), OAuth2: oauth.Read(client), Extensions: readExtensions(b.Get("extensions"))}
	if !token.Absent() && bearer.Token == "" {
		token.Fail("is empty: name a secret, such as file:kafka-token")
	}
	return bearer
}

// RFC 7628 defines the syntax of an extension.
var (
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[\x20-\x7e]+$`)
)

// readExtensions keeps the letter case of the names, which matters to a broker.
func readExtensions(v config.Value) map[string]string {
	b := v.Block()
	if b == nil {
		return nil
	}
	extensions := make(map[string]string)
	for _, name := range b.Keys() {
		content := b.Get(strings.ToLower(name))
		extensions[name] = content.Text()
		if !extensionName.MatchString(name) || name == "auth" || !extensionValue.MatchString(extensions[name]) {
			content.Fail("give an extension a name of letters other than auth, and a value of printable ASCII")
		}
	}
	return extensions
}
