package e2e

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// manifests builds the kustomization, and decodes it as strictly as an API server can be asked to.
func (s *site) manifests() (deployments []*appsv1.Deployment, configMaps map[string]map[string]string) {
	folder, err := filepath.Abs("../deploy/kubernetes")
	require.NoError(s.t, err)
	scheme, kinds := runtime.NewScheme(), runtime.NewSchemeBuilder(appsv1.AddToScheme, corev1.AddToScheme, policyv1.AddToScheme)
	require.NoError(s.t, kinds.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	configMaps = make(map[string]map[string]string)
	for document := range strings.SplitSeq(s.Must(testenv.Need(s.t, "TEST_KUBECTL"), "kustomize", folder), "\n---\n") {
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		require.NoError(s.t, err)
		switch object := object.(type) {
		case *appsv1.Deployment:
			deployments = append(deployments, object)
		case *corev1.ConfigMap:
			configMaps[object.Name] = object.Data
		}
	}
	return deployments, configMaps
}

// No cluster runs here. The containers' own arguments, variables, files and probes do, with local servers.
func TestTheKubernetesManifestsRunTheBinary(t *testing.T) {
	s := newSite(t)
	standIn := testenv.StartStandIn(t)
	p := rig.NewPipe(t, standIn, false)
	deployments, configMaps := s.manifests()
	require.Len(t, deployments, 3)
	local := strings.NewReplacer("temporal-frontend.temporal:7233", s.Temporal, "redis:6379", testenv.StartRedis(t).Address, ":8234", "127.0.0.1:0",
		"/etc/", s.Path("etc")+"/", "/run/", s.Path("run")+"/", "rocketmq-proxy:8081", standIn.Address(),
		":8235", s.Ingress, "postgres://bufferbridge@bufferbridge-postgres:5432/bufferbridge", testenv.PostgresDatabase(t),
		"name: posted", "name: "+s.Name+"_posted", "name: nightly", "name: "+s.Name, "NIGHTLY_BUFFER", p.Buffer, "NIGHTLY_TARGET", p.Target, "NIGHTLY_GROUP", p.Group)

	var processes []*rig.Process
	for _, deployment := range deployments {
		pod := deployment.Spec.Template
		container := pod.Spec.Containers[0]
		require.Subset(t, pod.Labels, deployment.Spec.Selector.MatchLabels)
		require.GreaterOrEqual(t, *pod.Spec.TerminationGracePeriodSeconds, int64(45))
		require.True(t, *pod.Spec.SecurityContext.RunAsNonRoot && *container.SecurityContext.ReadOnlyRootFilesystem)

		for i, mount := range container.VolumeMounts {
			volume := pod.Spec.Volumes[i]
			if require.Equal(t, mount.Name, volume.Name); volume.ConfigMap != nil {
				for name, text := range configMaps[volume.ConfigMap.Name] {
					s.Write(filepath.Join(mount.MountPath, name), local.Replace(text))
				}
			}
		}
		settings, port := configMaps[container.EnvFrom[0].ConfigMapRef.Name], container.Ports[0]
		require.Equal(t, fmt.Sprint(":", port.ContainerPort), settings["BUFFERBRIDGE_HTTP_ADDRESS"])
		require.Equal(t, fmt.Sprint(port.ContainerPort), pod.Annotations["prometheus.io/port"])
		s.Env = []string{"BUFFERBRIDGE_TEMPORAL_ADDRESS=", "TEMPORAL_ADDRESS=" + testenv.FreeAddress(t)} // unless the manifest sets it
		s.Env = append(s.Env, "BUFFERBRIDGE_INGRESS_TOKEN="+rig.Token)                                   // from the Secret
		for name, value := range settings {
			s.Env = append(s.Env, name+"="+local.Replace(value))
		}
		for _, variable := range container.Env {
			s.Env = append(s.Env, variable.Name+"="+cmp.Or(variable.Value, "a value from a Secret"))
		}
		var args []string
		for _, arg := range container.Args {
			args = append(args, local.Replace(arg))
		}
		process := s.Start(args...)
		for _, check := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
			require.Equal(t, port.Name, check.HTTPGet.Port.StrVal)
			awaitProbe(t, process.URL()+check.HTTPGet.Path, "200 ok")
		}
		processes = append(processes, process)
	}
	s.Await("the sample is prepared", rig.Prepared)
	s.Name += "_posted"
	s.Post("an order")
	s.Await("a posted message is released", func(s status.Scheduler) bool { return s.Counts.Forwarded == 1 })
	for _, process := range processes {
		process.Stop(syscall.SIGTERM)
	}
}
