package cartocell;

/** Something the user can put right. The message names the cause and the fix. */
final class Problem extends Exception {
    private static final long serialVersionUID = 1;

    Problem(String message) {
        super(message);
    }
}
