package connect

import (
	"net"
	"net/url"
	"strconv"
	"strings"
)

const (
	mlConnection = "ml.connection."
	mlOptic      = "ml.source.optic."
)

func (c *connector) marklogic() {
	source := c.source("marklogic")
	c.marklogicConnection(source)
	c.marklogicQuery(source)
	source.fix("on_error", "retry")
	c.marklogicConstraint(source.child("constraint"))
	tasks := c.get("tasks.max")
	c.number(tasks, 1)
	c.unused("a query has one reader", tasks)

	topic := c.require(c.get("ml.source.topic"))
	c.converter("key").check().writeStrings(topic)
	c.converter("value").check().writeStrings(topic)
	sink := c.sink("kafka")
	c.produceTo(sink, topic)
	worker := c.pick(c.get("exactly.once.source.support"), map[string]string{"disabled": "", "preparing": "", "enabled": "exactly_once"})
	own := c.pick(c.get("exactly.once.support"), map[string]string{"requested": "", "required": "exactly_once"})
	if !own.given() {
		own = worker
	}
	sink.set("delivery", own)
	c.keepRejected(setting{})
}

func (c *connector) marklogicConnection(source *entry) {
	get := func(key string) setting { return c.get(mlConnection + key) }
	login := get("securityContextType")
	auth := strings.ToLower(c.choice(login, "DIGEST", "BASIC", "CERTIFICATE", "CLOUD", "KERBEROS", "NONE"))
	byPassword := !login.given() || auth == "digest" || auth == "basic"
	simple, custom := get("simpleSsl"), get("enableCustomSsl")
	isSimple, isCustom := c.isTrue(simple), c.isTrue(custom)

	source.set("url", c.marklogicAddress(isSimple || isCustom || auth == "certificate" || auth == "cloud"))
	source.set("database", get("database"))

	if auth == "kerberos" {
		c.fail(login, "Kerberos is not supported; use DIGEST, BASIC or CERTIFICATE")
	}
	source.set("auth", login.with(auth))
	const otherLogin = "securityContextType chooses another login"
	if user, password := get("username"), get("password"); byPassword {
		source.set("username", c.require(user))
		c.setSecret(source, "password", "MARKLOGIC_PASSWORD", c.require(password))
	} else {
		c.unused(otherLogin, user, password)
	}
	if key := get("cloudApiKey"); auth == "cloud" {
		c.setSecret(source, "api_key", "MARKLOGIC_API_KEY", c.require(key))
	} else {
		c.unused(otherLogin, key)
	}
	c.unused(otherLogin, get("externalName"))
	c.unused("the source talks to one host", get("type"))

	if !isSimple {
		simple = custom
	}
	c.marklogicTLS(source.child("tls"), auth == "certificate", isCustom && !isSimple, simple)
}

func (c *connector) marklogicAddress(secure bool) setting {
	host := c.require(c.get(mlConnection + "host"))
	port, hasPort := c.number(c.require(c.get(mlConnection+"port")), 1)
	address := url.URL{Scheme: "http", Host: net.JoinHostPort(strings.Trim(host.value, "[]"), strconv.FormatInt(port, 10))}
	if secure {
		address.Scheme = "https"
	}
	if path := strings.Trim(c.get(mlConnection+"basePath").value, "/"); path != "" {
		address.Path = "/" + path
	}
	if strings.ContainsAny(host.value, "/@ ") || strings.Count(host.value, ":") == 1 {
		c.fail(host, "expected a host's name or address alone, with no scheme, port or path")
	}
	if !host.given() || !hasPort {
		return setting{}
	}
	return host.with(address.String())
}

// marklogicTLS takes the key that may say to trust any server.
func (c *connector) marklogicTLS(tls *entry, byCertificate, isCustom bool, trustAny setting) {
	get := func(key string) setting { return c.get(mlConnection + key) }
	file, password, mutual := get("certFile"), get("certPassword"), get("customSsl.mutualAuth")
	isMutual := c.isTrue(mutual)
	if isMutual && !isCustom {
		c.unused("it needs enableCustomSsl, without simpleSsl", mutual)
	}
	if byCertificate || isMutual && isCustom {
		c.setPath(tls, "cert_file", c.require(file))
		c.setSecret(tls, "cert_password", "MARKLOGIC_CERT_PASSWORD", password)
	} else {
		c.unused("neither CERTIFICATE nor customSsl.mutualAuth is chosen", file, password)
	}
	if c.isTrue(trustAny) {
		tls.set("insecure_skip_verify", trustAny.with("true"))
		c.warn(trustAny, "any server certificate is accepted, as by the connector; to check it, import the job and set tls.ca_file")
	}
	c.unused("TLS 1.2 or later is negotiated", get("customSsl.tlsVersion"))
	c.unused("the host name is checked whenever the certificate is", get("customSsl.hostNameVerifier"))
}

func (c *connector) marklogicQuery(source *entry) {
	dsl, plan := c.either(mlOptic+"dsl", mlOptic+"query"), c.get(mlOptic+"serialized")
	switch {
	case dsl.given() && plan.given():
		c.fail(plan, "cannot be used with %s; keep one", dsl.key)
	case !dsl.given() && !plan.given():
		c.missing = append(c.missing, dsl.key+" (or "+plan.key+")")
	}
	source.set("dsl", dsl)
	source.set("plan", plan)
	source.set("output_format", c.pick(c.get(mlOptic+"outputFormat"), map[string]string{"JSON": "json", "XML": "xml", "CSV": "csv"}))
	source.set("include_column_types", c.boolean(c.get(mlOptic+"includeColumnTypes")))
	source.set("key_column", c.get(mlOptic+"keyColumn"))
	c.setNumber(source, "row_limit", c.get(mlOptic+"rowLimit"), 0, "")
	c.setNumber(source, "poll_interval", c.get("ml.source.waitTime"), 0, "ms")
}

func (c *connector) marklogicConstraint(constraint *entry) {
	get := func(key string) setting { return c.get(mlOptic + "constraintColumn." + key) }
	column, uri, collections, permissions := get("name"), get("uri"), get("collections"), get("permissions")
	constraint.set("column", column)
	switch {
	case !column.given():
		c.unused(column.key+" is not set", uri, collections, permissions)
	case !uri.given():
		c.unused(uri.key+" is not set", collections, permissions)
	default:
		constraint.set("state_uri", uri)
		constraint.setList("collections", collections.items(), collections)
		constraint.setList("permissions", permissions.items(), permissions)
	}
}
