import java.lang.reflect.Field;
import java.net.InetAddress;
import java.util.Arrays;

/**
 * Runs the main class that its first argument names, so that it listens on loopback alone. RocketMQ 4 has no setting for
 * that: it always binds to what Java gives as the wildcard address.
 */
public class Loopback {
    public static void main(String[] args) throws Exception {
        Field impl = InetAddress.class.getDeclaredField("impl");
        impl.setAccessible(true);
        Object addresses = impl.get(null);
        Field wildcard = addresses.getClass().getDeclaredField("anyLocalAddress");
        wildcard.setAccessible(true);
        wildcard.set(addresses, InetAddress.getLoopbackAddress());

        Object rest = Arrays.copyOfRange(args, 1, args.length);
        Class.forName(args[0]).getMethod("main", String[].class).invoke(null, rest);
    }
}
