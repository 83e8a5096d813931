// Package avro reads and writes Avro messages whose schemas are in a Schema Registry.
//
// A library builds and checks the schemas that are registered. Those that are read are
// parsed here, as leniently as Java parses them. So is the binary encoding done here,
// straight from and to values, which keeps field order, exact decimals and the
// branch of a union, and builds no map per record.
//
// This package is not a stable API.
package avro

import (
	_ "embed" // for the reference page
	"net/url"
	"strings"
	"unicode"

	"github.com/twmb/avro"

	"streamctl/engine"
	"streamctl/engine/kit/nametemplate"
	"streamctl/engine/kit/tlsconfig"
)

// Doc is the format's section of convert's reference page.
//
//go:embed doc.md
var Doc string

// Config holds the format's keys. The zero Config means that none is set.
// The format cannot work without Registry.URL.
type Config struct {
	Registry      Registry `yaml:"registry" doc:"For avro: the Schema Registry."`
	Schema        string   `yaml:"avro_schema" doc:"For writing avro: the schema of values, as JSON. Without it each record's own schema is used, or one is inferred."`
	KeySchema     string   `yaml:"avro_key_schema" doc:"For writing avro: the schema of keys, as JSON."`
	MissingAsNull bool     `yaml:"avro_missing_as_null" doc:"For writing avro: write null for a nullable field that a record lacks, instead of rejecting the record."`
}

// Registry says how to reach and use a Schema Registry.
type Registry struct {
	URL        engine.Secret         `yaml:"url" doc:"Address, such as http://127.0.0.1:8081."`
	Username   string                `yaml:"username" doc:"User or API key, for basic authentication."`
	Password   engine.Secret         `yaml:"password" doc:"Password or API secret."`
	Token      engine.Secret         `yaml:"token" doc:"Bearer token."`
	TLS        tlsconfig.Config      `yaml:"tls" doc:"How to secure an https connection."`
	Subject    nametemplate.Template `yaml:"subject" doc:"Subject for the schemas of values that are written. Without it, the record's topic, or else its table, followed by -value."`
	KeySubject nametemplate.Template `yaml:"key_subject" doc:"Subject for the schemas of keys that are written. Without it, the record's topic, or else its table, followed by -key."`
	LookupOnly bool                  `yaml:"lookup_only" doc:"Register nothing: write only with schemas that the subject already has."`
}

// Validate implements engine.Validator.
func (c *Config) Validate() (problems []engine.Problem) {
	check := func(key, text string) {
		if text == "" {
			return
		}
		_, err := parseSchema(text, nil)
		if err == nil && !c.Registry.LookupOnly {
			// A registry is stricter with a new schema than with those that it holds.
			_, err = avro.Parse(text, avro.WithLaxNames(nil))
		}
		if err != nil {
			problems = append(problems, engine.Problem{Key: key, Message: "not an Avro schema: " + err.Error()})
		}
	}
	check("avro_schema", c.Schema)
	check("avro_key_schema", c.KeySchema)
	return problems
}

// Validate implements engine.Validator.
func (r *Registry) Validate() []engine.Problem {
	if r.URL == "" {
		return nil
	}
	var p engine.Problem
	switch address, err := url.Parse(string(r.URL)); {
	case err != nil, address.Scheme != "http" && address.Scheme != "https", address.Host == "",
		strings.Contains(address.Host+address.Path, ","), strings.Contains(address.Path, "@"), address.RawQuery+address.Fragment != "":
		p = engine.Problem{Key: "url", Message: "expected one address, such as https://registry.example.com:8081; give a login as username and password"}
	case address.User != nil && (r.Username != "" || r.Token != ""):
		p = engine.Problem{Key: "url", Message: "holds a login, and so do other keys; keep one"}
	case r.Username != "" && r.Token != "":
		p = engine.Problem{Key: "token", Message: "cannot be used with username; keep one"}
	case r.Password != "" && r.Username == "":
		p = engine.Problem{Key: "password", Message: "needs username"}
	case strings.ContainsFunc(string(r.Token), unicode.IsControl):
		p = engine.Problem{Key: "token", Message: "holds a line break or another control character; remove it"}
	case r.TLS.IsSet() && address.Scheme == "http":
		p = engine.Problem{Key: "tls", Message: "has no effect on an http address; start url with https://"}
	default:
		return nil
	}
	return []engine.Problem{p}
}
