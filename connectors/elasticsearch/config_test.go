package elasticsearch

import (
	"encoding/base64"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
)

func TestConfigProblems(t *testing.T) {
	const urls = "urls: http://127.0.0.1:1\n"
	for keys, want := range map[string]string{
		"index: a":                              "set urls",
		"urls: 127.0.0.1:9200":                  "write an address",
		"urls: ftp://u:hunter2@host":            "write an address",
		"urls: http://u:hunter2%@host":          "percent-encode",
		"urls: http://u:12/hunter2@host":        "percent-encode",
		"urls: http://u:12#hunter2@host":        "percent-encode",
		"urls: http://host?key=hunter2":         "no query",
		"urls: http://u:hunter2@h\napi_key: YQ": "keep one",
		"cloud_id: nonsense":                    "not a Cloud ID",

		urls + "cloud_id: a:YSRi":                            "not both",
		urls + "username: u\npassword: hunter2\napi_key: YQ": "not both",
		urls + "username: u":                                 "set password",
		urls + "password: hunter2":                           "set username",
		urls + "api_key: id:hunter2":                         "not Base64",
		urls + "tls: {insecure_skip_verify: true}":           "https://",
		urls + "index: '{{collection}}'":                     "unknown placeholder",
		urls + "index: 'a b-{{db}}'":                         "no space",
		urls + "index: _all":                                 "may not start",
		urls + "index: " + strings.Repeat("x", 256):          "255 bytes",
		urls + "data_stream: true\non_truncate: apply":       "cannot be truncated",
		urls + "max_bytes: 0":                                "above zero",
		urls + "request_timeout: 0s":                         "above zero",
		urls + "concurrency: 1000":                           "at most 256",
	} {
		problems := configtest.Problems(Sink, keys)
		if len(problems) != 1 || !strings.Contains(problems[0], want) || strings.Contains(problems[0], "hunter2") {
			t.Errorf("%q: problems = %q, want one with %q and no secret", keys, problems, want)
		}
	}
}

func TestCloudID(t *testing.T) {
	for decoded, want := range map[string]string{
		"region.example$search$kibana":       "https://search.region.example:443",
		"region.example:9243$search$":        "https://search.region.example:9243",
		"region.example:9243$search:9244$ki": "https://search.region.example:9244",
	} {
		u, err := decodeCloudID("my:label:" + base64.StdEncoding.EncodeToString([]byte(decoded)))
		if err != nil || u.String() != want {
			t.Errorf("%s gives %v, %v; want %s", decoded, u, err, want)
		}
	}
}

func FuzzCloudID(f *testing.F) {
	f.Add("region.example:9243$search$kibana")
	f.Add("a/b$c@d")
	f.Fuzz(func(t *testing.T, decoded string) {
		u, err := decodeCloudID(base64.StdEncoding.EncodeToString([]byte(decoded)))
		if err == nil && (u.Scheme != "https" || u.User != nil || u.Path != "") {
			t.Errorf("%q gives %v, which is more than a host", decoded, u)
		}
	})
}

func TestTargetIsTheIndexAndNotTheServer(t *testing.T) {
	traits := func(keys string) engine.SinkTraits { return configtest.Node(t, Sink, keys).Traits() }
	base := traits("urls: http://a").Target
	if moved := traits("urls: http://b\nconcurrency: 1").Target; moved != base {
		t.Errorf("another address changes the target from %s to %s", base, moved)
	}
	for _, key := range []string{"index: x", "id_format: typed", "data_stream: true"} {
		if traits("urls: http://a\n"+key).Target == base {
			t.Errorf("%s leaves the target as it was", key)
		}
	}
}
