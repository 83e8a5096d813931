//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"streamctl/e2e/internal/servers"
)

// kubernetesPod is what the test looks at in a pod's template.
type kubernetesPod struct {
	Metadata struct{ Labels map[string]string }
	Spec     struct {
		Containers []struct {
			Args         []string
			VolumeMounts []struct{ Name, MountPath string }
		}
		Volumes []struct {
			Name      string
			ConfigMap struct{ Name string }
			Secret    struct{ Items []struct{ Path string } }
		}
	}
}

func TestKubernetesManifests(t *testing.T) {
	t.Parallel()
	k, err := servers.StartKubernetes(t.Context())
	requireStarted(t, err)
	t.Cleanup(func() { must(t, k.Stop()) })
	post := func(path, body string) ([]byte, error) {
		return k.Do(t.Context(), http.MethodPost, path+"?fieldValidation=Strict", []byte(body))
	}
	create := func(path, file string, into any) string {
		manifest, err := os.ReadFile("../deploy/kubernetes/" + file)
		must(t, err)
		reply, err := post(path, string(manifest))
		must(t, err)
		must(t, json.Unmarshal(reply, into))
		return string(manifest)
	}
	_, err = post("/api/v1/namespaces", "{apiVersion: v1, kind: Namespace, metadata: {name: jobs, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	must(t, err)

	var config struct {
		Metadata struct{ Name string }
		Data     map[string]string
	}
	var deployment struct {
		Spec struct{ Template json.RawMessage }
	}
	var budget struct {
		Spec struct {
			Selector struct{ MatchLabels map[string]string }
		}
	}
	const deployments = "/apis/apps/v1/namespaces/jobs/deployments"
	create("/api/v1/namespaces/jobs/configmaps", "pipeline.yaml", &config)
	create("/apis/policy/v1/namespaces/jobs/poddisruptionbudgets", "disruption-budget.yaml", &budget)
	manifest := create(deployments, "deployment.yaml", &deployment)
	if _, err := post(deployments, strings.Replace(manifest, "livenessProbe", "lifenessProbe", 1)); err == nil || !strings.Contains(err.Error(), "lifenessProbe") {
		t.Errorf("the server does not notice a mistyped key: %v", err)
	}

	// Only a pod is held to the namespace's security standard, and no controller runs that would make one.
	var template struct{ Spec json.RawMessage }
	must(t, json.Unmarshal(deployment.Spec.Template, &template))
	_, err = post("/api/v1/namespaces/jobs/pods", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "worker"}, "spec": %s}`, template.Spec))
	must(t, err)

	var pod kubernetesPod
	must(t, json.Unmarshal(deployment.Spec.Template, &pod))
	if !maps.Equal(budget.Spec.Selector.MatchLabels, pod.Metadata.Labels) {
		t.Errorf("the budget selects %v, but the pods have %v", budget.Spec.Selector.MatchLabels, pod.Metadata.Labels)
	}
	kubernetesValidate(t, pod, config.Metadata.Name, config.Data)
}

// kubernetesValidate lays out the pod's volumes in a folder, and validates the file that its container runs.
func kubernetesValidate(t *testing.T, pod kubernetesPod, configMap string, data map[string]string) {
	j, container := newJob(t, ""), pod.Spec.Containers[0]
	for _, mount := range container.VolumeMounts {
		files := map[string]string{}
		for _, volume := range pod.Spec.Volumes {
			if volume.Name != mount.Name {
				continue
			}
			if volume.ConfigMap.Name == configMap {
				maps.Copy(files, data)
			}
			for _, item := range volume.Secret.Items {
				files[item.Path] = "c2VjcmV0OnNlY3JldA=="
			}
		}
		must(t, os.MkdirAll(j.path(mount.MountPath), 0o700))
		for name, text := range files {
			must(t, os.WriteFile(j.path(mount.MountPath+"/"+name), []byte(strings.ReplaceAll(text, "${file:", "${file:"+j.dir)), 0o600))
		}
	}
	j.files = []string{j.path(container.Args[slices.Index(container.Args, "run")+1])}
	p := j.spawn(nil, "validate")
	if p.wantExit(0); !strings.Contains(p.stdout.String(), "STAGE") {
		t.Errorf("the pipeline is no cluster's:\n%s", p.stdout.String())
	}
}
