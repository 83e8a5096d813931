package connect

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var saslMechanisms = []string{"plain", "scram-sha-256", "scram-sha-512", "oauthbearer"}

func (c *connector) logIn(sasl *entry, protocol setting, get client) {
	mechanism, jaas := get("sasl.mechanism"), get("sasl.jaas.config")
	if !mechanism.present {
		mechanism.Place = protocol.Place
	}
	name := strings.ToLower(mechanism.value)
	if !slices.Contains(saslMechanisms, name) {
		c.fail(mechanism, "use one of %s; GSSAPI (Kerberos), which is Kafka's default, and AWS_MSK_IAM are not supported", strings.ToUpper(strings.Join(saslMechanisms, ", ")))
		return
	}
	options, ok := parseJAAS(jaas.value)
	if jaas.given() && !ok {
		c.fail(jaas, `expected one login module, as in: <class> required username="..." password="...";`)
		return
	}
	// take returns an option, from a key of its own or else from the login module.
	take := func(option string, keys ...string) setting {
		s := jaas.with(options[option])
		delete(options, option)
		for _, key := range keys {
			if own := get(key); own.given() {
				return own
			}
		}
		return s
	}
	if name == "oauthbearer" {
		sasl.set("mechanism", mechanism.with(name))
		c.logInByToken(sasl, get, take)
		for _, option := range slices.Sorted(maps.Keys(options)) {
			if extension, is := strings.CutPrefix(option, "extension_"); is {
				sasl.child("extensions").set(extension, take(option))
			}
		}
	} else if user, password := take("username"), take("password"); user.given() && password.given() {
		sasl.set("mechanism", mechanism.with(name))
		sasl.set("username", user)
		c.setSecret(sasl, "password", "KAFKA_PASSWORD", password)
	} else if c.require(jaas).given() {
		c.fail(jaas, "needs the options username and password")
	}
	for option := range options {
		c.warn(jaas, "the option %s is not used", quoted(option))
	}
}

func (c *connector) logInByToken(sasl *entry, get client, take func(option string, keys ...string) setting) {
	endpoint := c.require(get("sasl.oauthbearer.token.endpoint.url"))
	if path, isFile := cutFileScheme(endpoint.value); isFile {
		c.setPath(sasl, "token_file", endpoint.with(path))
		return
	}
	c.setURL(sasl, "token_url", "KAFKA_TOKEN_URL", endpoint)
	sasl.set("client_id", take("clientId", "sasl.oauthbearer.client.credentials.client.id"))
	c.setSecret(sasl, "client_secret", "KAFKA_CLIENT_SECRET", take("clientSecret", "sasl.oauthbearer.client.credentials.client.secret"))
	scope := take("scope", "sasl.oauthbearer.scope")
	sasl.setList("scopes", strings.Fields(scope.value), scope)
}

// cutFileScheme returns the path in file:/path or file:///path.
func cutFileScheme(address string) (path string, isFile bool) {
	path, isFile = strings.CutPrefix(address, "file:")
	if strings.HasPrefix(path, "///") && isFile {
		path = path[2:]
	}
	return path, isFile
}

const jaasOption = `([\w.$-]+)\s*=\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s;"']+)`

var (
	jaasModule  = regexp.MustCompile(`(?i)^[\w.$]+\s+(?:required|requisite|sufficient|optional)\b((?:\s*` + jaasOption + `)*)\s*;?$`)
	jaasOptions = regexp.MustCompile(jaasOption)
	jaasEscape  = regexp.MustCompile(`\\([0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// parseJAAS returns the options of one login module.
func parseJAAS(text string) (options map[string]string, ok bool) {
	module := jaasModule.FindStringSubmatch(text)
	if module == nil {
		return nil, false
	}
	options = map[string]string{}
	for _, option := range jaasOptions.FindAllStringSubmatch(module[1], -1) {
		value := option[2]
		if value[0] == '"' || value[0] == '\'' {
			value = jaasEscape.ReplaceAllStringFunc(value[1:len(value)-1], unescapeJAAS)
		}
		options[option[1]] = value
	}
	return options, true
}

// unescapeJAAS reads an escape as Java's StreamTokenizer does.
func unescapeJAAS(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape[1:]
}
